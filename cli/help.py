"""The layout of --help: plain text that opens with examples, and never cuts a flag's name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from inspect import cleandoc
from textwrap import fill
from typing import Any

from typer.core import TyperCommand, TyperGroup

_EVERYDAY, _OWN, _ALL = "Everyday flags", "More flags", "--help-all"
_NAME_WIDTH, _FEW = 26, 3


class Command(TyperCommand):
    """Its `epilog` holds its examples, one a line. The flags in those are its everyday ones."""

    explains_all = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        self.explains_all = _ALL in args and "--" not in args
        return super().parse_args(ctx, ["--help"] if self.explains_all else args)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        page = _Page(self, formatter.width)
        flags = [each for each in self.params if each.param_type_name == "option"]
        arguments = [each for each in self.params if each not in flags]
        usage = " ".join([ctx.command_path, *map(_argument, arguments), "[FLAGS]"])
        page.table(f"Usage: {usage}", [(_argument(each), _meaning(each)) for each in arguments])
        is_whole = True
        for heading, some in self._sections(flags):
            if self.explains_all or heading in (_EVERYDAY, _OWN) or len(some) <= _FEW:
                page.table(f"{heading}:", [(_flag(each), _meaning(each)) for each in some])
            else:
                is_whole = False
                page.say(", ".join(each.opts[0] for each in some), f"{heading}:")
        if not is_whole:
            page.say(f"`{ctx.command_path} {_ALL}` explains every flag.")
        formatter.write(str(page))

    def _sections(self, flags: Sequence[Any]) -> Iterator[tuple[str, list[Any]]]:
        words = (self.epilog or "").split()
        everyday = [flag for word in words for flag in flags if word in _names(flag)]
        sections = defaultdict(list, {_EVERYDAY: list(dict.fromkeys(everyday)), _OWN: []})
        for flag in flags:
            if flag not in everyday and not flag.hidden:
                sections[flag.rich_help_panel or _OWN].append(flag)
        return ((heading, some) for heading, some in sections.items() if some)


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        page, panels = _Page(self, formatter.width), defaultdict(list)
        for name, command in self.commands.items():
            panel = getattr(command, "rich_help_panel", None)
            summary = (command.help or "").partition("\n")[0]
            panels[panel if isinstance(panel, str) else "Commands"].append((name, summary))
        for panel, rows in panels.items():
            page.table(f"{panel}:", rows, max(map(len, self.commands)))
        if self.params:
            page.table("Flags:", [(_flag(each), _meaning(each)) for each in self.params])
        page.say(f"`{ctx.command_path} COMMAND --help` shows a command's examples and flags.")
        formatter.write(str(page))


class _Page:
    def __init__(self, command: Command | Group, width: int) -> None:
        self._width, self._parts = width, list[str]()
        summary, *details = cleandoc(command.help or "").split("\n\n")
        self.say(summary)
        self._parts.append("\n".join(f"  {line}" for line in (command.epilog or "").splitlines()))
        for paragraph in details:
            self.say(paragraph)

    def __str__(self) -> str:
        return "\n\n".join(self._parts)

    def say(self, text: str, heading: str = "") -> None:
        self._parts.append(f"{heading}\n{self._fill(text, '  ')}" if heading else self._fill(text))

    def table(
        self, heading: str, rows: Iterable[tuple[str, str]], width: int = _NAME_WIDTH
    ) -> None:
        lines, indent = [heading], " " * (width + 4)
        for name, meaning in rows:
            text = self._fill(meaning, indent)
            is_beside = len(name) <= width
            lines.append(
                f"  {name:<{width}}  {text.lstrip()}" if is_beside else f"  {name}\n{text}"
            )
        self._parts.append("\n".join(lines))

    def _fill(self, text: str, indent: str = "") -> str:
        whole: dict[str, Any] = {"break_on_hyphens": False, "break_long_words": False}
        return fill(text, self._width, initial_indent=indent, subsequent_indent=indent, **whole)


def _names(flag: Any) -> list[str]:
    return [*flag.opts, *flag.secondary_opts]


def _flag(flag: Any) -> str:
    value = "" if flag.is_flag else flag.metavar or flag.opts[0].rpartition("-")[2].upper()
    return f"{', '.join(_names(flag))} {value}".rstrip()


def _argument(argument: Any) -> str:
    name = (argument.metavar or argument.name.upper()).strip("[].") + "..." * (argument.nargs != 1)
    return name if argument.required else f"[{name}]"


def _meaning(parameter: Any) -> str:
    shown, default = parameter.show_default, parameter.default
    if shown is True and default is not None and default is not False:
        shown = "on" if default is True else str(default)
    notes = [f"Default: {shown}."] if shown and isinstance(shown, str) else []
    if parameter.envvar:
        notes.append(f"Or set {parameter.envvar}.")
    return " ".join([parameter.help or "", *notes])
