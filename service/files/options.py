"""What the user says about a file, and how its columns are named in flags."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, did_you_mean, quoted
from askwise.service.settings.fields import FieldMap

_RANGE = re.compile(r"([0-9]{1,9})(?:\s*(-)\s*([0-9]{0,9}))?")


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. Whatever is None or empty is found from the file itself.

    All but the last seven have a flag of the same name. Columns are given by name in any letter
    case, by number from 1, as a range (`3-8`, `3-`), as a prefix (`is_*`), or as `none`.

    Args:
        format: Such as `csv`, `xlsx`, `jsonl` or `lines`.
        encoding: The text's encoding, such as `cp1250`.
        id_column: The column of ids.
        text_column: The columns of text, which are joined in this order.
        label_columns: One yes/no column for each label, or columns of tags.
        feature_columns: Columns that are features, whatever they look like.
        category_columns: Columns that are categories, even if they hold numbers.
        ignore_columns: Columns to leave out.
        label_names: A file that names numbered labels, one a line from 0.
        tag_separator: What stands between the tags in a cell.
        empty_label: What an empty label cell means: `no` or `unjudged`.
        header: The header's line, or 0 if there is none.
        delimiter: One character, or `tab`.
        quote: `"`, `'` or `none`.
        decimal: The decimal sign, `.` or `,`.
        sheet: The name of a workbook's sheet.
        fields: Where JSON records hold their id, text and features, as in a worker's settings.
        known_labels: Gives the stream's labels. It is called only if a column may hold some.
        on_open: Is told in one sentence what was taken from the file.
        on_record: Is given each record with its columns as written, ahead of its row. ARFF and
            LIBSVM have none.
        bare_ids: Whether a row may have only an id and labels, as a correction does.
        give_back: Whether every record stays a row, and is kept in the table's `original`.
        to_be_labelled: Whether it is read as `askwise label` reads it.

    >>> from askwise.service.files import load_dataset
    >>> _ = Path("tickets.csv").write_text("text,vip,bug\\nCrashes,0,1\\n")
    >>> load_dataset("tickets.csv", ReadOptions(label_columns=["bug"])).label_names
    ('bug',)
    """

    format: str | None = None
    encoding: str | None = None
    id_column: str | None = None
    text_column: Sequence[str] = ()
    label_columns: Sequence[str] = ()
    feature_columns: Sequence[str] = ()
    category_columns: Sequence[str] = ()
    ignore_columns: Sequence[str] = ()
    label_names: Path | None = None
    tag_separator: str | None = None
    empty_label: str | None = None
    header: int | None = None
    delimiter: str | None = None
    quote: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    fields: FieldMap = field(default_factory=FieldMap)
    known_labels: Callable[[], Sequence[str]] = tuple
    on_open: Callable[[str], None] | None = None
    on_record: Callable[[dict[str, Any]], None] | None = None
    bare_ids: bool = False
    give_back: bool = False
    to_be_labelled: bool = False

    def __post_init__(self) -> None:
        if self.empty_label not in (None, "no", "unjudged"):
            raise InputError("--empty-label is no or unjudged")
        if self.decimal not in (None, ".", ","):
            raise InputError("--decimal is . or ,")
        if self.quote not in (None, '"', "'", "none"):
            raise InputError("--quote is \", ' or none")
        if self.tag_separator == "":
            raise InputError("--tag-separator cannot be empty")

    def column_flags(self) -> dict[str, Sequence[str]]:
        """The flags that were given, of those that name columns."""
        given = {name: value for name, value in vars(self).items() if "_column" in name and value}
        given |= {"id_column": [self.id_column]} if self.id_column else {}
        return {f"--{name.replace('_', '-')}": value for name, value in given.items()}

    def claims(self, path: Path, names: Sequence[str]) -> dict[int, str]:
        """The flag that names each position, in the order in which they were named."""
        claimed: dict[int, str] = {}
        for flag, given in self.column_flags().items():
            try:
                positions = [at for each in given for at in _positions(each, names)]
            except ValueError as error:
                raise InputError(f"{path}: {flag}: {error}") from None
            if flag == "--id-column" and len(positions) > 1:
                raise InputError(f"{path}: --id-column takes one column")
            for at in positions:
                if claimed.setdefault(at, flag) != flag:
                    raise InputError(f"{path}: {quoted(names[at])} is in {claimed[at]} and {flag}")
        return claimed


def _positions(given: str, names: Sequence[str]) -> list[int]:
    """Names, numbers from 1, ranges such as 3-8 or 3-, `prefix*` or `none`, between commas."""
    keys, key = list(map(label_key, names)), label_key(given)
    if key in keys:
        return [keys.index(key)]
    if "," in given:
        return [at for part in given.split(",") if part.strip() for at in _positions(part, names)]
    if key == "none":
        return []
    if match := _RANGE.fullmatch(key):
        first = int(match[1])
        last = int(match[3] or len(names)) if match[2] else first
        if not 1 <= first <= last <= len(names):
            raise ValueError(f"{key} is not within the columns 1-{len(names)}")
        return list(range(first - 1, last))
    start = key[:-1] if key.endswith("*") else f"{key}."  # a nested object stands for its fields
    if found := [at for at, each in enumerate(keys) if each.startswith(start)]:
        return found
    hint = did_you_mean(given, names) or f"; there are {listed(names)}"
    raise ValueError(f"there is no column {quoted(given)}{hint}")


def listed(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(quoted(name, 30) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
