"""A simulation's text and files."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile
from textwrap import fill

import numpy as np

from askwise.evaluation import plots
from askwise.evaluation.curves import CONFIDENCE, estimate
from askwise.evaluation.experiment import RANDOM, Experiment, names_of
from askwise.evaluation.measures import MEASURES
from askwise.evaluation.simulation import STATISTICS, FileResult, across_files, as_json, gain
from askwise.models.features import Floats
from askwise.service.errors import InputError
from askwise.service.storage.output import Kind, Output

_STATISTIC_TITLES = {"final": "final value", "area": "area under the curve"}
_AREA = "Area is the mean height of the learning curve."
_TABLE = Kind("a table of `askwise simulate`", lambda path: _AREA.encode() in path.read_bytes())
_RESULTS = Kind(
    "a result of `askwise simulate`", lambda path: b'"area_minus_random"' in path.read_bytes()
)


def outputs(
    folder: Path, experiments: Sequence[Experiment], contenders: int, force: bool
) -> list[Output]:
    """The table, the JSON, each file's curves and maybe the ranks. Call it before long work."""
    if folder.suffix.lower() in (*plots.SUFFIXES, ".json", ".md", ".csv") and not folder.is_dir():
        raise InputError(f"--out {folder}: name a folder, since there are several files to write")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"--out {folder}: {error.strerror}") from None
    pictures = ["curves.png"]
    if len(experiments) > 1:
        stems = [Path(each.name).name.partition(".")[0] for each in experiments]
        pictures = [f"curves-{number}-{stem}.png" for number, stem in enumerate(stems, 1)]
        pictures += ["critical-difference.png"] * (contenders > 1)
    return [
        Output(folder / "table.md", _TABLE, force),
        Output(folder / "results.json", _RESULTS, force),
        *(plots.picture(folder / name, force) for name in pictures),
    ]


def describe(results: Sequence[FileResult], measure: str) -> str:
    parts = [part for result in results for part in _one_file(result, measure)]
    if len(results) > 1:
        parts += _all_files(results, measure)
    note = _AREA
    if len(results[0].experiment.design.splits) > 1:
        note += f" ± gives the {CONFIDENCE:.0%} interval of a difference, paired by run."
    return "\n\n".join([*parts, _paragraph(note)])


def write_files(results: Sequence[FileResult], measure: str, outputs: Sequence[Output]) -> None:
    table, numbers, *pictures = outputs
    table.write(f"{describe(results, measure)}\n".encode())
    numbers.write(f"{json.dumps(as_json(results))}\n".encode())
    for result, picture in zip(results, pictures, strict=False):
        _plot_curves(result, picture)
    if len(pictures) > len(results):
        rankings = {
            f"Average rank on {len(results)} files: {MEASURES[measure].title}, {title}": (
                across_files(results, measure, statistic)[0]
            )
            for statistic, title in _STATISTIC_TITLES.items()
        }
        names = names_of(results[0].contenders)
        plots.save(plots.critical_differences(rankings, names), pictures[-1])


def _plot_curves(result: FileResult, picture: Output) -> None:
    panels, design = [], result.experiment.design
    for measure, (title, sign) in MEASURES.items():
        pairs = list(zip(result.contenders, result.curves[measure], strict=True))
        panels.append(
            plots.Panel(
                title + " (lower is better)" * (sign < 0),
                [curve for each, curve in pairs if each.strategy != RANDOM],
                [curve for each, curve in pairs if each.strategy == RANDOM],
            )
        )
    title = f"{result.experiment.name}: {design.protocol} protocol{_sole_model(result)}"
    across = "answers beyond the initial rows" if design.n_ini else "answers learned"
    plots.save(plots.curve_grid(panels, title, across), picture)


def _sole_model(result: FileResult) -> str:
    models = {str(each.model) for each in result.contenders}
    return f", model {models.pop()}" if len(models) == 1 else ""


def _one_file(result: FileResult, measure: str) -> list[str]:
    curves, others = result.curves[measure], [each for each in MEASURES if each != measure]
    compared = [[MEASURES[measure].title, "final", "vs random", "area", "vs random"]]
    finals = [["final", *(MEASURES[each].title for each in others)]]
    runs, answers, findings = len(curves[0].scores), curves[0].answers[-1], []
    for place, curve in enumerate(curves):
        is_baseline = result.baseline(place) == place
        compared.append([curve.name])
        for statistic, of in STATISTICS.items():
            gains = "" if is_baseline else _spread(gain(result, place, measure, statistic))
            compared[-1] += [f"{of(curve).mean():.3f}", gains]
        values = [result.curves[each][place].final().mean() for each in others]
        finals.append([curve.name, *(f"{value:.3f}" for value in values)])
        if not is_baseline and runs > 1:
            findings.append(_paragraph(f"- {curve.name} {_finding(result, place, measure)}.", "  "))
    heading = (
        f"{_setting(result.experiment)} Up to {answers:,} answers{_sole_model(result)}, "
        f"{f'mean of {runs} runs' if runs > 1 else 'one run'}:"
    )
    parts = [_paragraph(heading), *map(markdown_table, (compared, finals)), "\n".join(findings)]
    return [part for part in parts if part]


def _finding(result: FileResult, place: int, measure: str) -> str:
    sign, words = MEASURES[measure].sign, {}
    for statistic in STATISTICS:
        _, low, high = estimate(sign * gain(result, place, measure, statistic).astype(np.float64))
        words[statistic] = "better" if low > 0 else "worse" if high < 0 else "not clearly different"
    text = f"against random: {words['area']} along the curve, {words['final']} at its end"
    if words["area"] == words["final"]:
        text = f"against random: {words['final']}, along the curve and at its end"
    if words["final"] != "better":
        return text
    curve, random = (result.curves[measure][each] for each in (place, result.baseline(place)))
    behind = np.flatnonzero(sign * (curve.scores.mean(axis=0) - random.final().mean()) < 0)
    needed = curve.answers[behind[-1] + 1 if len(behind) else 0]
    return f"{text}. It matches random's final value from {needed:,} answers on"


def _setting(experiment: Experiment) -> str:
    design, used = experiment.design, len(experiment.Y)
    initial, pool, test = map(len, experiment.rows(design.splits[0]))
    text = f"{experiment.name}: {experiment.rows_in_file:,} rows"
    if experiment.rows_labelled < experiment.rows_in_file:
        text += f" ({experiment.rows_labelled:,} labelled)"
    text += f", {len(experiment.labels):,} label{'s' * (len(experiment.labels) != 1)}."
    if used < experiment.rows_labelled:
        text += f" A random {used:,} rows are used (--max-rows)."
    text += f" The first run starts from {initial:,} labelled rows," if initial else " A run"
    if design.budget:
        text += f" streams {pool:,} rows with a budget of {' and '.join(design.budget)}"
        text += f" and answers {design.delay:,} rows late" if design.delay else ""
    else:
        text += f" asks for {design.batch_size:,} a round from a pool of {pool:,} rows"
    tested = "what remains of the pool" if design.protocol == "remaining" else f"{test:,} others"
    return f"{text}, and is tested on {tested}."


def _all_files(results: Sequence[FileResult], measure: str) -> list[str]:
    first = results[0]
    found = {statistic: across_files(results, measure, statistic) for statistic in STATISTICS}
    rows = [["", *(cell for each in found for cell in (f"{each}: rank", "at least random"))]]
    for place, name in enumerate(names_of(first.contenders)):
        rows.append([name])
        for ranking, shares in found.values():
            share = "" if first.baseline(place) == place else f"{shares[place]:.0%}"
            rows[-1] += [f"{ranking.average_ranks[place]:.2f}", share]
    tests = [f"- {_STATISTIC_TITLES[each]}: {ranking}." for each, (ranking, _) in found.items()]
    heading = f"Over the {len(results)} files, by {MEASURES[measure].title} (rank 1 is the best):"
    return [heading, markdown_table(rows), *(["\n".join(tests)] if len(rows) > 2 else [])]


def _spread(samples: Floats) -> str:
    mean, _, high = estimate(samples.astype(np.float64))
    return f"{mean:+.3f}" + (f" ±{high - mean:.3f}" if len(samples) > 1 else "")


def _paragraph(text: str, indent: str = "") -> str:
    return fill(
        plain_text(text),
        79,
        subsequent_indent=indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. The first column holds names, and the others figures."""
    cells = [[plain_text(cell) for cell in row] for row in rows]
    widths = [max(2, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in cells]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def plain_text(text: str) -> str:
    """Such that neither Markdown nor a terminal acts on any of it."""
    printable = "".join(sign if sign.isprintable() else "?" for sign in text)
    return re.sub(r"([\\|<\[*`])", r"\\\1", printable)
