"""askwise oracle web"""

from typing import Annotated

from typer import Option, echo

from askwise.cli import options
from askwise.cli.options import flag
from askwise.service.errors import InputError


@options.on_stream
def web(
    http: Annotated[str | None, flag("HOST:PORT", "127.0.0.1:8001", "Where to serve it.")] = None,
    lease: Annotated[
        str | None, flag("DURATION", "5m", "How long an idle annotator keeps a query.")
    ] = None,
    after: Annotated[
        str | None,
        Option(
            metavar="ANNOTATOR",
            help="Serve only what this annotator leaves, with audits and its doubtful answers. "
            "It is recorded with the stream, until you give `off`.",
        ),
    ] = None,
    after_share: Annotated[
        float | None,
        Option(
            metavar="SHARE",
            min=0,
            max=1,
            help="With --after: the share of its other answers that people check.",
            show_default="0.1",
        ),
    ] = None,
    allow_new_labels: options.AllowNewLabels = None,
    *,
    open_stream: options.OpenStream,
) -> None:
    """Serve a page where people answer queries.

    Any address but loopback needs a token in ASKWISE_WEB_TOKEN.
    """
    from askwise.service.http import serving
    from askwise.service.oracles import run_oracle
    from askwise.service.oracles.web import WebOracle, listen_safely, web_app
    from askwise.service.oracles.web.own_model import OwnModel
    from askwise.service.pipeline.building import allowed_modules
    from askwise.service.process import start_logging, stop_on_signals

    stream = open_stream(
        web_http=http,
        web_lease=lease,
        web_after=after,
        web_after_share=after_share,
        web_allow_new_labels=allow_new_labels,
    )
    settings, topics = stream.settings, stream.topics
    if after_share is not None and not settings.stream_changes().get("web_after"):
        raise InputError("--after-share samples one annotator's answers, so it needs --after")
    start_logging(settings)
    with (
        listen_safely(settings.web_http, settings.web_token) as listener,
        stream,
        WebOracle(
            stream.connect(create=True), topics, settings.web_lease, settings=settings
        ) as oracle,
        serving(web_app(oracle, settings), listener, grace=0) as url,
    ):
        oracle.suggestions.model = OwnModel(oracle.view, allowed_modules(settings))
        stop = stop_on_signals()
        echo(f"Annotate {topics.queries} on {settings.broker} at {url}", err=True)
        run_oracle(oracle, stop)
    echo(f"Answered {oracle.answered:,} and skipped {oracle.skipped:,} from {topics.queries}.")
