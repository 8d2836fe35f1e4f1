"""Pictures of learning curves and ranks. They need no display, and leave pyplot's state alone."""

import math
import warnings
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from askwise.evaluation.curves import CONFIDENCE, Curve, estimate
from askwise.service.errors import InputError
from askwise.service.storage.output import Kind, Output

if TYPE_CHECKING:  # scipy.stats is slow to import
    from askwise.evaluation.curves import Ranking

SUFFIXES = (".png", ".svg", ".pdf")
# Okabe and Ito's colours, which stay apart for colour-blind readers.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_BASELINE_COLOUR = "#555555"
_DASHES = ("-", "-.", ":")
_PLAIN_TEXT = {"text.parse_math": False, "text.usetex": False}  # names are the user's
_CREATOR = "drawn by askwise"
_PICTURE = Kind("a picture by askwise", lambda path: _CREATOR.encode() in path.read_bytes())


class Panel(NamedTuple):
    title: str
    curves: Sequence[Curve]
    baselines: Sequence[Curve]  # grey and dashed


def picture(path: Path, force: bool = False) -> Output:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: a picture's name ends in one of {', '.join(SUFFIXES)}")
    return Output(path, _PICTURE, force)


def learning_curves(
    curves: Sequence[Curve], title: str, measure: str, baseline: Curve | None = None
) -> Figure:
    """Each curve's mean in its confidence band. The baseline is grey and dashed."""
    with rc_context(_PLAIN_TEXT):  # type: ignore[arg-type]
        figure = Figure(figsize=(8, 4.6), dpi=130, layout="constrained")
        axes = figure.subplots()
        _fill(axes, Panel(title, curves, [] if baseline is None else [baseline]))
        axes.set(xlabel="answers learned", ylabel=measure)
        axes.legend(title=_note(curves[0]), loc="lower right", alignment="left", frameon=False)
    return figure


def curve_grid(panels: Sequence[Panel], title: str, across: str, columns: int = 2) -> Figure:
    """Panels of the same contenders, with one legend below them. `across` names the x axis."""
    rows, first = math.ceil(len(panels) / columns), panels[0]
    curves = [*first.curves, *first.baselines]
    width = 4 + 2.6 * columns
    keys = max(1, min(len(curves), int(11 * width) // (8 + max(len(c.name) for c in curves))))
    height = 0.8 + (0.6 * width / columns + 0.3) * rows + 0.22 * math.ceil(len(curves) / keys)
    with rc_context(_PLAIN_TEXT):  # type: ignore[arg-type]
        figure = Figure(figsize=(width, height), dpi=100, layout="constrained")
        for place, panel in enumerate(panels):
            axes = figure.add_subplot(rows, columns, place + 1)
            _fill(axes, panel)
            if place + columns >= len(panels):
                axes.set_xlabel(across)
        figure.suptitle(title, wrap=True)
        alike = len({len(c.scores) for each in panels for c in each.curves}) <= 1
        figure.legend(
            figure.axes[0].lines,
            [curve.name for curve in curves],
            title=_note(curves[0]) if alike else f"means, {CONFIDENCE:.0%} confidence bands",
            loc="outside lower center",
            ncols=keys,
            frameon=False,
        )
    return figure


def save(figure: Figure, output: Output) -> None:
    with warnings.catch_warnings(), output.open() as file:
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format=output.path.suffix[1:].lower(), metadata={"Creator": _CREATOR})


def _note(curve: Curve) -> str:
    runs = len(curve.scores)
    return f"mean of {runs} runs, {CONFIDENCE:.0%} confidence band" if runs > 1 else "one run"


def _fill(axes: Axes, panel: Panel) -> None:
    styles = cycle([(colour, dashes) for dashes in _DASHES for colour in _COLOURS])
    shade = min(0.15, 0.35 / (len(panel.curves) + len(panel.baselines)))
    for curve in panel.curves:
        _draw(axes, curve, *next(styles), shade)
    for curve, dashes in zip(panel.baselines, cycle(("--", ":", "-."))):
        _draw(axes, curve, _BASELINE_COLOUR, dashes, shade)
    # A band over two or three runs can be so wide that it would flatten the curves.
    means = np.concatenate([np.asarray(line.get_ydata()) for line in axes.lines])
    (low, high), room = axes.get_ylim(), max(0.5 * np.ptp(means), 0.01)
    axes.set_ylim(max(low, means.min() - room, -0.005), min(high, means.max() + room, 1.005))
    axes.set_title(panel.title, loc="left")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def _draw(axes: Axes, curve: Curve, colour: str, dashes: str, shade: float) -> None:
    mean, low, high = estimate(curve.scores)
    marker = "o" if len(curve.answers) < 10 else ""
    axes.plot(
        curve.answers, mean, color=colour, ls=dashes, lw=2, marker=marker, ms=4, label=curve.name
    )
    axes.fill_between(curve.answers, low, high, color=colour, alpha=shade, linewidth=0)


def critical_differences(
    rankings: Mapping[str, "Ranking"], names: Sequence[str], columns: int = 1
) -> Figure:
    """Demšar's diagram for each title: average ranks, with bars joining what is alike."""
    rows = math.ceil(len(rankings) / columns)
    size = ((5 + 0.08 * max(map(len, names))) * columns, (1.3 + 0.26 * len(names)) * rows)
    with rc_context(_PLAIN_TEXT):  # type: ignore[arg-type]
        figure = Figure(figsize=size, dpi=100, layout="constrained")
        for place, (title, ranking) in enumerate(rankings.items()):
            _diagram(figure.add_subplot(rows, columns, place + 1), title, ranking, names)
    return figure


def _diagram(axes: Axes, title: str, ranking: "Ranking", names: Sequence[str]) -> None:
    ranks, groups, count = ranking.average_ranks, ranking.groups(), len(names)
    for line, group in enumerate(groups, 1):
        ends = ranks[group[0]] - 0.03, ranks[group[-1]] + 0.03
        axes.plot(ends, [0.5 * line] * 2, color="#0072B2", lw=4, solid_capstyle="butt", zorder=3)
    depths = 0.5 * len(groups) + 1 + np.arange(count)
    order = np.argsort(ranks, kind="stable")
    for method, depth in zip(order, depths, strict=True):
        axes.plot([ranks[method], ranks[method], 0.9], [0, depth, depth], color="black", lw=0.8)
    axes.set_yticks(depths, [f"{names[method]} ({ranks[method]:.2f})" for method in order])
    axes.set(xlim=(0.9, count + 0.1), ylim=(depths[-1] + 0.6, 0))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.tick_params(top=True, labeltop=True, bottom=False, labelbottom=False, left=False)
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    axes.set_title(f"{title}\n{ranking}", loc="left", fontsize=10)
