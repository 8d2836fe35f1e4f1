"""Flags that several commands share. A flag left out is None, so that other sources can fill it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

_CONNECTION = "Connection"


def flag(metavar: str, default: str | bool, meaning: str, panel: str | None = None) -> Any:
    """`default` is only shown, since the settings hold the real one."""
    return Option(metavar=metavar, show_default=default, help=meaning, rich_help_panel=panel)


Config = Annotated[
    Path | None,
    Option(envvar="ASKWISE_CONFIG", help="A TOML file of settings.", rich_help_panel=_CONNECTION),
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
