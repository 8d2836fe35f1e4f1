"""askwise status"""

import json
from typing import Annotated, Any

from typer import Option

from askwise.cli import options
from askwise.cli.progress import progress_bar
from askwise.cli.status_answers import rule_lines, set_aside_lines, suspect_lines
from askwise.cli.status_quality import accuracy_lines, estimate_lines, learning_lines, quality_lines
from askwise.cli.status_targets import target_lines
from askwise.cli.wording import counted
from askwise.service.errors import quoted

_LABELS_SHOWN = 12
_HALF_JUDGED = "{half_judged:,}, still open for their other labels"
_UPGRADE = "`askwise configure --upgrade` lets the model use word vectors and the labels' names"
_BACKLOG_LOST = "has stopped: the instances that waited have left the topic, so send them again"


def status(
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    name: options.Name = None,
    broker: options.Broker = None,
    config: options.Config = None,
) -> None:
    """Show what a stream has seen, asked and learned, and what is left of its budget."""
    from askwise.service.operations.status import stream_status
    from askwise.service.operations.target_status import target_status
    from askwise.service.operations.waiting_answers import WaitingAnswers
    from askwise.service.settings import Topics, load_settings
    from askwise.service.storage.journal import read_ledger
    from askwise.service.transports import connect

    settings = load_settings(config, name=name, broker=broker)
    topics = Topics.of(settings)
    with connect(settings, create=False) as transport:
        waiting = WaitingAnswers(transport, settings)
        with progress_bar("Reading the journal") as update:
            ledger = read_ledger(transport, topics, update)
        report = stream_status(transport, topics, ledger)
        report["targets"] = target_status(ledger, settings)
        found = waiting.fold_into(ledger)
    report["answers_waiting"] = None if found.refusal else found.answers
    if as_json:
        print(json.dumps(report, indent=2))
        return
    flags = {"name": name, "broker": broker, "config": config}
    for heading, value in [*_lines(report), *suspect_lines(report["suspects"], flags)]:
        print(f"{heading:<15}{value}")


def _lines(report: dict[str, Any]) -> list[tuple[str, str]]:
    from askwise.service.core.state.config import EDITION

    config, labels = report["config"], report["config"]["labels"]
    more = f" and {len(labels) - _LABELS_SHOWN} more" if len(labels) > _LABELS_SHOWN else ""
    paused = ", so asking is paused" if report["paused"] else ""
    least_agreed = sorted(report["agreement"].items(), key=lambda each: each[1]["agreement"])
    forgotten = report["drift"]["forgotten"]
    erased = f"{counted(report['erased'], 'id')}, with {report['erased_queries']:,} of the queries"
    return [
        ("stream", f"{report['name']} (revision {report['revision']})"),
        ("labels", ", ".join(labels[:_LABELS_SHOWN]) + more),
        *rule_lines(config["rules"], report["rule_breaks"]),
        ("model", f"{config['model']}, choosing by {config['strategy']}"),
        *[("width", f"{report['width']} features")] * bool(report["width"]),
        *[("upgrade", _UPGRADE)] * (config["edition"] < EDITION),
        ("seen", f"{report['seen']:,}"),
        ("asked", "{asked:,} ({skipped:,} skipped, {expired:,} expired)".format(**report)),
        ("pending", f"{report['pending']:,} of at most {config['max_pending']:,}{paused}"),
        *[("half judged", _HALF_JUDGED.format(**report))] * bool(report["half_judged"]),
        ("answered", "{answered:,} ({unasked:,} not asked for)".format(**report)),
        *[("erased", erased)] * bool(report["erased"]),
        *[("retracted", counted(report["retracted"], "answer"))] * bool(report["retracted"]),
        *set_aside_lines(report["set_aside"]),
        *_waiting(report["answers_waiting"]),
        ("model version", f"{report['model_version']:,}"),
        *(
            ("budget", "{limit}: {used:,} used, {left:,} left".format(**row))
            for row in report["limits"]
        ),
        *[("asking", _BACKLOG_LOST)] * report["backlog_lost"],
        *quality_lines(report["quality"], config["audit_share"]),
        *accuracy_lines(report["accuracy"]),
        *target_lines(report["targets"]),
        *estimate_lines(report["label_estimates"]),
        *learning_lines(report["learning"]),
        *_drift_lines(report["drift"], config["drift"]),
        *[("forgotten", f"the oldest {forgotten:,} answers; export has them")] * bool(forgotten),
        *[("to ask again", f"{report['to_ask_again']:,}")] * bool(report["to_ask_again"]),
        *(("agreement", _agreement(*each)) for each in least_agreed[:_LABELS_SHOWN]),
    ]


def _waiting(count: int | None) -> list[tuple[str, str]]:
    if count is None:
        return [
            ("not recorded", "unknown: the broker refuses to show the labels topic or its group")
        ]
    advice = "not counted here until a worker runs (`askwise serve`); export has them"
    return [("not recorded", f"{counted(count, 'answer')}, {advice}")] * bool(count)


def _agreement(label: str, found: dict[str, Any]) -> str:
    kappa = "" if found["kappa"] is None else f", kappa {found['kappa']:.2f}"
    return f"{label}: {found['agreement']:.0%} of {found['pairs']:,} pairs{kappa}"


def _drift_lines(drift: dict[str, Any], acted_on: bool) -> list[tuple[str, str]]:
    latest = list({each["label"]: each for each in drift["label_changes"]}.values())
    latest.sort(key=lambda each: -each["after_answer"])
    lines = [_drift(drift["changes"], acted_on)] if drift["changes"] else []
    lines += map(_label_drift, latest[:_LABELS_SHOWN])
    if more := len(latest[_LABELS_SHOWN:]):
        lines.append(f"and {counted(more, 'label')} more; --json lists them all")
    return [("drift", line) for line in lines or ["no change found"]]


def _label_drift(change: dict[str, Any]) -> str:
    fate = "are forgotten" if change["forgotten"] else "count again"
    when = f"after answer {change['after_answer']:,}"
    return f"the label {quoted(change['label'])} changed {when}; its earlier answers {fate}"


def _drift(changes: list[dict[str, Any]], acted_on: bool) -> str:
    which = "a change" if len(changes) == 1 else f"{len(changes)} changes, the last"
    facts = "after answer {after_answer:,} (error {error_before:.2f} to {error_after:.2f})"
    return f"{which} {facts.format(**changes[-1])}{'' if acted_on else '; drift is off'}"
