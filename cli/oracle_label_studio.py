"""askwise oracle label-studio"""

from typing import Annotated

from typer import Option, echo

from askwise.cli import options
from askwise.cli.options import flag
from askwise.cli.wording import counted
from askwise.service.errors import InputError


def label_studio(
    url: Annotated[
        str | None,
        Option(
            "--url",
            metavar="URL",
            help="Label Studio's address. Put its token in ASKWISE_LABEL_STUDIO__TOKEN.",
        ),
    ] = None,
    project: Annotated[
        str | None,
        flag(
            "ID|TITLE", "NAME.queries", "The project. A title that no project has gets a new one."
        ),
    ] = None,
    poll: Annotated[
        str | None, flag("DURATION", "3s", "How often to look for annotations.")
    ] = None,
    name: options.Name = None,
    broker: options.Broker = None,
    config: options.Config = None,
) -> None:
    """Send queries to Label Studio as tasks, and bring its annotations back as answers."""
    from askwise.service.oracles import run_oracle
    from askwise.service.oracles.label_studio.api import Api
    from askwise.service.oracles.label_studio.oracle import LabelStudioOracle
    from askwise.service.process import start_logging, stop_on_signals
    from askwise.service.settings import Topics, load_settings
    from askwise.service.transports import connect

    flags = {"url": url, "project": project, "poll": poll}
    given = {key: value for key, value in flags.items() if value is not None}
    settings = load_settings(config, name=name, broker=broker, label_studio=given)
    studio, topics = settings.label_studio, Topics.of(settings)
    if studio.url is None:
        raise InputError("give Label Studio's address with --url")
    if studio.token is None:
        raise InputError(
            "set ASKWISE_LABEL_STUDIO__TOKEN to a token from Label Studio's Account & Settings"
        )
    api = Api(studio.url, studio.token)
    start_logging(settings)
    with (
        connect(settings) as transport,
        LabelStudioOracle(transport, topics, api, studio.project, studio.poll) as oracle,
    ):
        run_oracle(oracle, stop_on_signals())
    made = counted(oracle.tasks_made, "task")
    echo(f"Made {made}; answered {oracle.answered:,} and skipped {oracle.skipped:,}.")
