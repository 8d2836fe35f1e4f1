"""askwise oracle call"""

import os
import threading
from contextlib import ExitStack
from typing import Annotated

from typer import Argument, Option, echo

from askwise.cli import options
from askwise.cli.options import flag

_EXIT_GRACE_SECONDS = 2.0


def call(
    function: Annotated[
        str, Argument(metavar="MODULE:FUNCTION", help="Looked for in the current folder too.")
    ],
    annotator: Annotated[str | None, flag("NAME", "call", "The name on the answers.")] = None,
    concurrency: Annotated[int | None, flag("N", "4", "Queries worked on at once.")] = None,
    rate: Annotated[str | None, flag("N/UNIT", "off", "The most calls, as in 60/minute.")] = None,
    timeout: Annotated[str | None, flag("DURATION", "60s", "A longer call has failed.")] = None,
    retries: Annotated[int | None, flag("N", "4", "More tries before a dead letter.")] = None,
    backoff: Annotated[
        str | None, flag("DURATION", "2s", "The pause before the first retry; it doubles.")
    ] = None,
    http: Annotated[str | None, flag("HOST:PORT", "off", "Where to serve /metrics.")] = None,
    idle_exit: Annotated[
        str | None, flag("DURATION", "never", "Stop after this long with nothing to do.")
    ] = None,
    skip_answered: Annotated[
        bool, Option("--skip-answered", help="Make no call for what others have answered.")
    ] = False,
    name: options.Name = None,
    broker: options.Broker = None,
    config: options.Config = None,
) -> None:
    """Answer queries with a function: a language model, rules or a vendor's API.

    The function, plain or async, takes the query as a dict.
    It returns a list of label names, a dict of the labels it judged, or None to skip.
    """
    from askwise.service.http import listen, serving
    from askwise.service.oracles import run_oracle
    from askwise.service.oracles.call import CallOracle
    from askwise.service.process import start_logging, stop_on_signals
    from askwise.service.settings import Topics, load_settings
    from askwise.service.settings.plugins import load_callable
    from askwise.service.transports import connect

    flags = {
        "annotator": annotator,
        "concurrency": concurrency,
        "rate": rate,
        "timeout": timeout,
        "retries": retries,
        "backoff": backoff,
        "http": http,
        "idle_exit": idle_exit,
        "skip_answered": skip_answered or None,
    }
    given = {key: value for key, value in flags.items() if value is not None}
    settings = load_settings(config, name=name, broker=broker, call=given)
    topics = Topics.of(settings)
    start_logging(settings)
    answer = load_callable(function)
    with ExitStack() as last, connect(settings) as transport, ExitStack() as stack:
        oracle = stack.enter_context(CallOracle(transport, topics, answer, settings.call))
        last.push(lambda error, *_: exit_soon(1 if error else 0) if oracle.may_have_hung else None)
        if settings.call.http != "off":
            url = stack.enter_context(serving(oracle.metrics.app(), listen(settings.call.http)))
            echo(f"Metrics are at {url}/metrics", err=True)
        stop = stop_on_signals()
        echo(f"Answering {topics.queries} on {settings.broker} with {function}.", err=True)
        run_oracle(oracle, stop, settings.call.idle_exit)
        oracle.finish()
    skipped = oracle.skipped - oracle.failed
    echo(f"Answered {oracle.answered:,}, skipped {skipped:,} and gave up on {oracle.failed:,}.")
    if oracle.passed_over:
        echo(f"Passed over {oracle.passed_over:,} that others had answered.")
    if oracle.failed:
        echo("`askwise dead-letters --reason oracle_failed` says why; add --resend to try again.")


def exit_soon(code: int) -> None:
    """Python's exit waits for every thread pool, and a hung call may sit in one."""
    timer = threading.Timer(_EXIT_GRACE_SECONDS, os._exit, [code])
    timer.daemon = True
    timer.start()
