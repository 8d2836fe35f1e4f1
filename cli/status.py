"""askwise status"""

import json
import shlex
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Annotated, Any

from typer import Option

from askwise.cli import options
from askwise.cli.console import counted, progress_bar
from askwise.cli.loading import lack_of_budget
from askwise.service.errors import printable, quoted

_LABELS_SHOWN = 12
_HALF_JUDGED = "{half_judged:,}, still open for their other labels"
_BACKLOG_LOST = "has stopped: the instances that waited have left the topic, so send them again"
_ANSWERS_SHOWN = 5
_COMPARED = {"others": "the other annotators'", "earlier": "their own earlier ones"}
_AUDITED_SHOWN = 8
_ACCURACIES_SHOWN = 12
_ESTIMATES_SHOWN = 50
_FEW_ANSWERS = 30  # the fewest at which benchmarks/label_estimates.py measures the errors
_GAIN = "doubling the answers has lately added about {gain_per_doubling:.3f} to micro-F1"
_BASES = {
    "leave-one-out": "{}, each left out in turn",
    "queries": "{} to queries, which are harder than the stream",
}
_MEASURES = {"micro_f1": "micro-F1", "macro_f1": "macro-F1", "hamming_loss": "Hamming loss"}
_OF_SINGLE = {"accuracy": "accuracy", "macro_f1": "macro-F1"}
_OF_A_LABEL = ("accuracy", "precision", "recall")


@options.on_stream
def status(
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    *,
    open_stream: options.OpenStream,
) -> None:
    """Show what a stream has seen, asked and learned, and what is left of its budget."""
    from askwise.service.core.reports.words import in_words
    from askwise.service.operations.status import stream_status, target_status
    from askwise.service.transports import labelling_folder

    with open_stream.or_folder() as stream:
        with progress_bar("Reading the journal") as update:
            ledger, found = stream.view(update)
        report = stream_status(stream.transport, stream.topics, ledger)
        if folder := labelling_folder(stream.transport, stream.settings):
            from askwise.service.labelling.folder import Folder
            from askwise.service.labelling.report import last_report

            report["report"], report["why_no_report"] = last_report(Folder(folder), ledger)
            report["quality_advice"] = []  # a file is measured by its check, not by more audits
        report["targets"] = target_status(ledger, stream.settings)
    report["answers_waiting"] = None if found.refusal else found.answers
    if as_json:
        print(json.dumps(report, indent=2))
        return
    flags = open_stream.flags | {"config": open_stream.config}
    for heading, value in [*_lines(report), *suspect_lines(report["suspects"], flags)]:
        print(f"{heading:<15}{value}")
    if on_output := report.get("report"):
        print(f"\nThe labels in {printable(on_output['output'])}:\n{in_words(on_output).text()}")
    elif folder:
        print(f"{'report':<15}none: {report['why_no_report']}; run `askwise label` again")


def _lines(report: dict[str, Any]) -> list[tuple[str, str]]:

    config, labels = report["config"], report["config"]["labels"]
    more = f" and {len(labels) - _LABELS_SHOWN} more" if len(labels) > _LABELS_SHOWN else ""
    waits, chooser = ("reading", "risk") if report["cascade"] else ("asking", config["strategy"])
    paused = f", so {waits} is paused" if report["paused"] else ""
    least_agreed = sorted(report["agreement"].items(), key=lambda each: each[1]["agreement"])
    held = lack_of_budget(report["to_ask_again"], report["budget_left"])
    forgotten = report["drift"]["forgotten"]
    erased = f"{counted(report['erased'], 'id')}, with {report['erased_queries']:,} of the queries"
    audited = _quality_lines(report["quality"], config["audit_share"])
    audited += [("", advice) for advice in report["quality_advice"]]
    return [
        ("stream", f"{report['name']} (revision {report['revision']})"),
        ("labels", ", ".join(labels[:_LABELS_SHOWN]) + more),
        *[("", "each instance has exactly one of them")] * config["single_label"],
        *_rule_lines(config["rules"], report["rule_breaks"]),
        ("model", f"{config['model']}, choosing by {chooser}"),
        *[("width", f"{report['width']} features")] * bool(report["width"]),
        ("seen", f"{report['seen']:,}"),
        ("asked", "{asked:,} ({skipped:,} skipped, {expired:,} expired)".format(**report)),
        ("pending", f"{report['pending']:,} of at most {config['max_pending']:,}{paused}"),
        *[("half judged", _HALF_JUDGED.format(**report))] * bool(report["half_judged"]),
        ("answered", "{answered:,} ({unasked:,} not asked for)".format(**report)),
        *[("erased", erased)] * bool(report["erased"]),
        *[("retracted", counted(report["retracted"], "answer"))] * bool(report["retracted"]),
        *_set_aside_lines(report["set_aside"]),
        *_waiting(report["answers_waiting"]),
        ("model version", f"{report['model_version']:,}"),
        *(
            ("budget", "{limit}: {used:,} used, {left:,} left".format(**row))
            for row in report["limits"]
        ),
        *[("asking", _BACKLOG_LOST)] * report["backlog_lost"],
        *_cascade_lines(report["cascade"]),
        *([] if "report" in report else audited),  # a file's report takes their place
        *accuracy_lines(report["accuracy"]),
        *_target_lines(report["targets"]),
        *_estimate_lines(report["label_estimates"]),
        *learning_lines(report["learning"]),
        *_drift_lines(report["drift"], config["drift"]),
        *[("forgotten", f"the oldest {forgotten:,} answers; export has them")] * bool(forgotten),
        *[("to ask again", f"{report['to_ask_again']:,}")] * bool(report["to_ask_again"]),
        *([("", held)] if held else []),
        *(("agreement", _agreement(*each)) for each in least_agreed[:_LABELS_SHOWN]),
    ]


def _waiting(count: int | None) -> list[tuple[str, str]]:
    if count is None:
        return [
            ("not recorded", "unknown: the broker refuses to show the labels topic or its group")
        ]
    advice = "counted here and exported; a worker (`askwise serve`) records them"
    return [("not recorded", f"{counted(count, 'answer')}, {advice}")] * bool(count)


def _cascade_lines(cascade: dict[str, Any] | None) -> Iterator[tuple[str, str]]:
    if cascade is None:
        return
    target, found = cascade["target"], cascade["agreement"]
    yield "cascade", f"at least {100 * target:g}% of final label sets are to be the oracle's"
    if found:
        figure = "{estimate:.1%} ({low:.1%} to {high:.1%})".format(**found)
        unmet = "missed" if found["high"] < target else "not confirmed"
        verdict = "kept" if found["low"] >= target else unmet
        yield "  agreement", f"{verdict}: {figure}, by {counted(cascade['checks'], 'check')}"
    if count := cascade["instances"]:
        yield "  asked", f"{cascade['share_asked']:.1%} of {counted(count, 'instance')}"
        yield "  calls saved", f"{cascade['calls_saved']:,}"
    if count := cascade["unanswered"]:
        yield "  no answer", f"{counted(count, 'instance')} got the model's labels instead"
    if count := cascade["unpaid"]:
        yield "  no budget", f"{counted(count, 'instance')} got the model's labels instead"
        yield "", "with `askwise configure --budget 100%`, it asks as much as it needs"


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


def _rule_lines(rules: list[str], breaks: dict[str, list[str]]) -> list[tuple[str, str]]:
    lines = [("" if place else "rules", rule) for place, rule in enumerate(rules[:_ANSWERS_SHOWN])]
    if len(rules) > _ANSWERS_SHOWN:
        lines.append(("", f"and {len(rules) - _ANSWERS_SHOWN:,} more; --json lists them all"))
    if breaks:
        advice = "learned as given; `askwise review --send` asks again"
        lines.append(("against rules", f"{counted(len(breaks), 'answer')}, {advice}"))
    shown = islice(breaks.items(), _ANSWERS_SHOWN)
    return lines + [("", f"{quoted(id_)}: {'; '.join(broken)}") for id_, broken in shown]


def _set_aside_lines(causes: dict[str, str]) -> list[tuple[str, str]]:
    total = f"{counted(len(causes), 'answer')} that the model cannot learn"
    shown = [("", f"{quoted(id_)}: {why}") for id_, why in islice(causes.items(), _ANSWERS_SHOWN)]
    more = "; --json lists them all" * (len(causes) > len(shown))
    return [("set aside", total + more), *shown] if causes else []


def suspect_lines(
    suspects: list[dict[str, Any]], flags: Mapping[str, object]
) -> Iterator[tuple[str, str]]:
    """`flags` are those that told `status` where the stream is."""
    for each in suspects[:_ANSWERS_SHOWN]:
        name, compared = each["annotator"], _COMPARED[each["compared_with"]]
        who = "with no annotator" if name is None else f"of {_shell_word(name)}"
        yield "suspect", f"the last {each['answers']:,} answers {who} fit far worse than {compared}"
        given = {"annotator": name or "", "since": each["since"], **flags}
        words = [f"--{flag} {_shell_word(str(v))}" for flag, v in given.items() if v is not None]
        yield "", f"if they are wrong, take them back: askwise retract {' '.join(words)}"
    if len(suspects) > _ANSWERS_SHOWN:
        yield "", f"and {len(suspects) - _ANSWERS_SHOWN} more with --json"


def _shell_word(text: str) -> str:
    """Safe to paste, and to print on a terminal."""
    if text.isprintable():
        return shlex.quote(text)
    escaped = (c if c.isalnum() else "".join(f"\\x{b:02x}" for b in c.encode()) for c in text)
    return f"$'{''.join(escaped)}'"


def _quality_lines(quality: dict[str, Any], audit_share: float) -> list[tuple[str, str]]:
    left_out = [
        ("", f"the answers of {name!r} do not count here") for name in quality.get("without", ())
    ]
    if needed := quality["needed"]:
        cause = f"{counted(needed, 'more audit answer')} needed"
        return [
            ("quality", f"not enough yet: {cause if audit_share else 'audit_share is 0'}"),
            *left_out,
        ]
    basis = "by {audits:,} recent audits that stand for {instances:,} instances, with 90% intervals"
    lines = [("quality", basis.format(**quality)), *left_out]
    for key, name in (_OF_SINGLE if "accuracy" in quality else _MEASURES).items():
        over = f", over {quality['macro_labels']} of the labels" if key == "macro_f1" else ""
        small = key == "hamming_loss"
        lines.append((f"  {name}", _figure(quality[key], small) + (over if quality[key] else "")))
    for place, each in enumerate(quality.get("confusions", ())[:_ANSWERS_SHOWN]):
        pair = f"{quoted(each['true'])} taken for {quoted(each['predicted'])}"
        share = f"{each['share']:.0%} of the errors, in {counted(each['rows'], 'audit')}"
        lines.append(("" if place else "  confusions", f"{pair}: {share}"))
    labels = list(quality["labels"].items())
    width = max((len(name) for name, _ in labels[:_AUDITED_SHOWN]), default=0)
    for place, (name, row) in enumerate(labels[:_AUDITED_SHOWN]):
        figures = f"precision {_figure(row['precision']):<19}  recall {_figure(row['recall'])}"
        lines.append(("" if place else "  by label", f"{name:<{width}}  {figures}"))
    if len(labels) > _AUDITED_SHOWN:
        lines.append(("", f"and {len(labels) - _AUDITED_SHOWN} more with --json"))
    return lines


def accuracy_lines(accuracy: dict[str, dict[str, Any]]) -> Iterator[tuple[str, str]]:
    for annotator, found in accuracy.items():
        basis = f"{counted(found['checks'], 'answer')} by people to audits and the random share"
        yield "accuracy", f"of {annotator!r}, against {basis}"
        yield "  micro-F1", _figure(found["micro_f1"])
        rows = list(found["labels"].items())[: _ACCURACIES_SHOWN if found["micro_f1"] else 0]
        width = max((len(name) for name, _ in rows), default=0)
        for place, (name, row) in enumerate(rows):
            figures = "  ".join(
                f"{key} {_figure(row[key], lacking='-'):<19}" for key in _OF_A_LABEL
            )
            yield "" if place else "  worst first", f"{name:<{width}}  {figures}".rstrip()
        if rows and (more := len(found["labels"]) - len(rows)):
            yield "", f"and {more:,} more with --json"


def _estimate_lines(estimates: dict[str, Any]) -> list[tuple[str, str]]:
    if not estimates["answers"]:
        return []
    basis = _BASES[estimates["basis"]].format(counted(estimates["answers"], "answer"))
    if unanswered := estimates["unanswered"]:
        basis += f", and the model's probabilities for {counted(unanswered, 'other instance')}"
    lines = [("each label", "weakest first; ~ marks an estimate, which no audit has checked")]
    lines.append(("", f"by {basis}"))
    if estimates["answers"] < _FEW_ANSWERS:
        lines.append(("", f"with under {_FEW_ANSWERS} answers, these can be far too high or low"))
    rows = estimates["labels"][:_ESTIMATES_SHOWN]
    width = max(len(row["label"]) for row in rows)
    for row in rows:
        f1, precision, recall = (_rough(row[key]) for key in ("f1", "precision", "recall"))
        figures = f"F1 {f1}  precision {precision}  recall {recall}"
        lines.append(
            ("", f"{row['label']:<{width}}  {figures}  {counted(row['positives'], 'positive')}")
        )
    if more := len(estimates["labels"]) - len(rows):
        lines.append(("", f"and {more:,} more with --json"))
    return lines


def learning_lines(learning: dict[str, Any] | None) -> list[tuple[str, str]]:
    if learning is None or not learning["trusted"]:
        return []
    gain = _GAIN.format(**learning)
    verdict = "levelled off" if learning["levelled_off"] else "still improving"
    before, after = learning["answers"]
    moved = f"going from {before:,} to {after:,} answers changed {learning['changed']:.1%} of"
    return [("learning", f"{verdict}: {gain}"), ("", f"{moved} the predicted labels")]


def _rough(value: float | None) -> str:
    return "    -" if value is None else f"~{value:.2f}"


def _figure(
    measure: dict[str, float] | None, small: bool = False, lacking: str = "not enough yet"
) -> str:
    if not measure:
        return lacking
    form = "#.2g" if small else ".2f"
    return f"{measure['estimate']:{form}} ({measure['low']:{form}} to {measure['high']:{form}})"


def _target_lines(targets: dict[str, dict[str, Any]] | None) -> list[tuple[str, str]]:
    """Those that are out of reach come first, and those that are met last."""
    if targets is None:
        return [("targets", "unknown: the stream's model cannot be built here")]
    ranked = sorted(
        targets.items(), key=lambda x: (x[1]["in_reach"], x[1]["met"], -(x[1]["positives"] or 0))
    )
    lines = [("target", f"{name}: {_told(each)}") for name, each in ranked[:_LABELS_SHOWN]]
    if len(ranked) > _LABELS_SHOWN:
        met = sum(each["met"] for each in targets.values())
        lines.append(("", f"{met:,} of {len(ranked):,} are met; --json lists them all"))
    return lines


def _told(each: dict[str, Any]) -> str:
    target, cut = each["target"], f"predicted above {each['threshold']:.3g}"
    aimed, is_measured, level = target.partition(">=")
    if not each["in_reach"]:
        does = "not predicted" if aimed == "precision" else cut
        seen = counted(each["positives"] or 0, "positive")
        return f"{target} cannot be met yet ({seen}), so it is {does}"
    # The answers have chosen the threshold, so they overstate the measure that it aims at.
    costs = [
        f"{measure} {each[measure]:.2f}{_otherwise(each['without_target'][measure])}"
        for measure in ("precision", "recall")
        if measure != aimed and each[measure] is not None
    ]
    parts = [cut, *[f"expect {' and '.join(costs)}"] * bool(costs)]
    if audited := each["audited"]:
        unmet = "missed" if audited["high"] < float(level) else "not confirmed"
        parts.insert(0, f"{target} is {'met' if each['met'] else unmet}, at {_figure(audited)}")
    elif is_measured:
        parts.insert(0, f"{target} is not confirmed, with too few audits")
    return "; ".join(parts)


def _otherwise(value: float | None) -> str:
    return "" if value is None else f" (otherwise {value:.2f})"
