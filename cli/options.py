"""Flags that several commands share. A flag left out is None, so that other sources can fill it."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, echo

if TYPE_CHECKING:
    from askwise.service.stream import Stream

_CONNECTION = "Connection"
Command = Callable[..., None]


def flag(metavar: str, default: str | bool, meaning: str, panel: str | None = None) -> Any:
    """`default` is only shown, since the settings hold the real one."""
    return Option(metavar=metavar, show_default=default, help=meaning, rich_help_panel=panel)


Config = Annotated[
    Path | None,
    Option(
        envvar="ASKWISE_CONFIG",
        metavar="FILE",
        help="A TOML file of settings.",
        rich_help_panel=_CONNECTION,
    ),
]
Name = Annotated[
    str | None,
    Option(help="The stream's name.", show_default="askwise", rich_help_panel=_CONNECTION),
]
Broker = Annotated[
    str | None,
    Option(
        help="HOST:PORT,... for Kafka, or a .db path for the embedded log.",
        show_default="askwise.db",
        rich_help_panel=_CONNECTION,
    ),
]
AllowNewLabels = Annotated[
    bool | None,
    Option(help="Let annotators add labels on the page.", show_default="no"),
]
Force = Annotated[
    bool, Option("--force", help="Replace a file even if it is not an earlier output of this kind.")
]


def with_flags(
    command: Command, flags: Mapping[str, Any], argument: str, build: Callable[..., object]
) -> Command:
    """Adds `flags` and --config. `argument` becomes `build(config, **given_flags)`.

    A flag that the command declares itself is left to it.
    """
    own = {name: each for name, each in signature(command).parameters.items() if name != argument}
    flags = {name: flag for name, flag in flags.items() if name not in own}
    added = {**flags, **({} if "config" in own else {"config": Config})}

    @wraps(command)
    def run(**given: Any) -> None:
        chosen = {name: value for name in flags if (value := given[name]) is not None}
        command(
            **{name: given[name] for name in own}, **{argument: build(given["config"], **chosen)}
        )

    parameters = [*own.values()] + [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in added.items()
    ]
    run.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def on_stream(command: Command) -> Command:
    """Gives a command --name, --broker and --config, and hands them to it as `open_stream`."""
    flags = {"name": Name, "broker": Broker}
    return with_flags(command, flags, "open_stream", OpenStream)


class OpenStream:
    """The flags that say where the stream is."""

    def __init__(self, config: Path | None, **flags: str) -> None:
        self.config, self.flags = config, flags

    def __call__(self, **more: object) -> "Stream":
        """`more` are the command's own flags, named as their settings."""
        from askwise.service.settings import load_settings
        from askwise.service.stream import Stream

        return Stream(load_settings(self.config, **self.flags, **more))

    def or_folder(self) -> "Stream":
        """With no broker named and no log here, the one folder of `askwise label` that is here."""
        from askwise.service.transports.log_file import folder_logs

        settings = (stream := self()).settings
        if "broker" in settings.model_fields_set or Path(settings.broker).exists():
            return stream
        if len(logs := folder_logs(Path())) == 1:
            self.flags["broker"] = str(logs[0])
            echo(f"Reading {logs[0].parent}.", err=True)
        return self()
