"""askwise serve"""

import logging
from contextlib import ExitStack
from functools import partial
from threading import Event
from typing import Annotated, Any

from typer import Option

from askwise.cli import options
from askwise.cli.stream_options import takes_stream_flags

log = logging.getLogger(__name__)


@options.on_stream
@takes_stream_flags
def serve(
    *,
    stream: dict[str, Any],
    http: Annotated[
        str | None,
        options.flag("HOST:PORT", "127.0.0.1:8000", "For /metrics and the probes; or off."),
    ] = None,
    predictions: Annotated[
        bool | None, Option(help="Publish a prediction for every instance.", show_default="on")
    ] = None,
    predictions_format: Annotated[
        str | None, Option(help="json or arrow.", show_default="json")
    ] = None,
    start_from: Annotated[
        str | None,
        Option(
            "--from",
            metavar="PLACE",
            help="Where a new stream starts in its instances topic: earliest or latest.",
            show_default="earliest",
        ),
    ] = None,
    log_format: Annotated[str | None, Option(help="plain or json.", show_default="plain")] = None,
    open_stream: options.OpenStream,
) -> None:
    """Run a worker. Start more of them for more throughput.

    The first one records the stream's flags; after that, `askwise configure` changes them.
    """
    from askwise.service.http import listen, serving
    from askwise.service.process import start_logging, stop_on_signals
    from askwise.service.worker.metrics import Health, Metrics
    from askwise.service.worker.routes import worker_app
    from askwise.service.worker.runner import Runner

    settings = open_stream(
        **stream,
        http=http,
        predictions=predictions,
        predictions_format=predictions_format,
        start_from=start_from,
        log_format=log_format,
    ).settings
    start_logging(settings)
    metrics, health, stop = Metrics(), Health(), Event()
    runner = Runner(settings, metrics, health, stop)
    with ExitStack() as stack:
        if settings.http != "off":
            app = worker_app(settings, metrics, health, runner)
            log.info("listening on %s", stack.enter_context(serving(app, listen(settings.http))))
        try:
            # Until then a signal interrupts, as a first fit or a download may take minutes.
            runner.run(on_restored=partial(stop_on_signals, stop))
        except KeyboardInterrupt:
            if stop.is_set():
                raise
            log.info("stopped")
