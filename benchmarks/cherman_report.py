"""Our results beside those of Cherman et al., as Markdown tables and pictures."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cherman_paper import printed
from cherman_runs import N_INIS, QUERIES, STRATEGIES

from askwise.evaluation import plots
from askwise.evaluation.curves import Curve, Ranking, rank_methods, share_at_least
from askwise.evaluation.plots import critical_differences
from askwise.evaluation.report import markdown_table
from askwise.models.features import Floats

MATCH = 0.03


class Table(NamedTuple):
    number: int
    model: str
    statistic: str
    measures: tuple[str, ...]
    decimals: int  # as printed; the paper ranks the rounded values


TABLES = [
    Table(10, "svm", "final value", ("micro-F", "macro-F"), 2),
    Table(11, "svm", "area", ("micro-F", "macro-F"), 2),
    Table(12, "lpbhn", "final value", ("ranking loss",), 2),
    Table(13, "lpbhn", "area", ("ranking loss",), 3),
]


class Part(NamedTuple):
    table: Table
    measure: str
    n_ini: int

    def __str__(self) -> str:
        return (
            f"Table {self.table.number}: {self.measure}, {self.table.statistic}, N_ini {self.n_ini}"
        )

    @property
    def theirs(self) -> dict[str, Floats]:
        return printed(self.table.number, self.n_ini, self.measure)


PARTS = [Part(table, *each) for table in TABLES for each in product(table.measures, N_INIS)]


@dataclass
class Report:
    sets: list[str]
    curves: dict[tuple[str, str, str, int, str], Curve]

    def markdown(self) -> str:
        sections = {"The random column": self._random_column(), "Average ranks": self._leaders()}
        sections |= {str(part): self._table(part) for part in PARTS}
        sections["Ranking loss of random at its most lenient"] = self._lenient()
        return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items())

    def draw(self, folder: Path) -> None:
        for part in (each for each in PARTS if each.table.statistic == "area"):
            panels = []
            for name in self.sets:
                random, *others = self._curves(name, part)
                panels.append(plots.Panel(name, others, [random]))
            title = f"{part.table.model}: {part.measure}, N_ini = {part.n_ini}"
            figure = plots.curve_grid(panels, title, "queries", columns=min(4, len(panels)))
            measure = part.measure.lower().replace(" ", "-")
            plots.save(
                figure, plots.picture(folder / f"cherman-{measure}-{part.n_ini}.png", force=True)
            )
        for model in dict.fromkeys(table.model for table in TABLES):
            rankings = {str(p): self._ranking(p) for p in PARTS if p.table.model == model}
            figure = critical_differences(rankings, STRATEGIES[model], columns=2)
            plots.save(figure, plots.picture(folder / f"cherman-ranks-{model}.png", force=True))

    def _curves(self, name: str, part: Part) -> list[Curve]:
        model = part.table.model
        return [self.curves[name, model, s, part.n_ini, part.measure] for s in STRATEGIES[model]]

    def _ours(self, part: Part) -> Floats:
        """Sets x strategies, rounded as in the paper."""
        of = Curve.area if part.table.statistic == "area" else Curve.final
        means = [[of(curve).mean() for curve in self._curves(name, part)] for name in self.sets]
        return np.round(means, part.table.decimals)

    def _merits(self, part: Part) -> Floats:
        return self._ours(part) * (-1 if "loss" in part.measure else 1)

    def _ranking(self, part: Part) -> Ranking:
        return rank_methods(self._merits(part))

    def _table(self, part: Part) -> str:
        theirs, merits, ranking = part.theirs, self._merits(part), self._ranking(part)
        shares = np.array([100 * share_at_least(each, merits[:, 0]) for each in merits.T])
        rows = [["ours (paper)", *STRATEGIES[part.table.model]]]
        for name, ours in zip(self.sets, self._ours(part), strict=True):
            rows.append([name, *_beside(ours, theirs[name], part.table.decimals)])
        rows.append(["average rank", *_beside(ranking.average_ranks, theirs["rank"], 1)])
        rows.append(["% at least random", "", *_beside(shares, theirs["share"], 0)[1:]])
        return f"{markdown_table(rows)}\n\n{ranking}."

    def _leaders(self) -> str:
        rows = [["ours (paper)", *STRATEGIES["svm"], "Friedman p"]]
        for part in PARTS:
            ranking = self._ranking(part)
            cells = _beside(ranking.average_ranks, part.theirs["rank"], 1)
            ranks = dict(zip(STRATEGIES[part.table.model], cells, strict=True))
            rows.append([str(part), *(ranks.get(each, "") for each in STRATEGIES["svm"])])
            rows[-1].append(f"{ranking.p_value:.3f}")
        return markdown_table(rows)

    def _random_column(self) -> str:
        columns = [["Table 10, random", *self.sets, f"sets within {MATCH}"]]
        for n_ini, measure in [(1, "micro-F"), (5, "micro-F"), (1, "macro-F")]:
            theirs = np.array([printed(10, n_ini, measure)[name][0] for name in self.sets])
            columns.append([f"{measure}, N_ini {n_ini}", *(_figure(x, 2) for x in theirs), ""])
            for model in ("svm", "logistic"):
                ours = self._random(model, n_ini, measure, QUERIES)
                columns.append([model, *(_figure(x, 3) for x in ours), str(_matched(ours, theirs))])
        table = markdown_table(list(zip(*columns, strict=True)))
        theirs = np.array([printed(10, 1, "micro-F")[name][0] for name in self.sets])
        counts = ", ".join(
            f"{_matched(self._random('svm', 1, 'micro-F', queries), theirs)} at {queries}"
            for queries in range(20, QUERIES + 1, 20)
        )
        return f"{table}\n\nSets that `svm` matches in the first column, by queries: {counts}."

    def _lenient(self) -> str:
        rows = [["N_ini 5, final value", *self.sets]]
        ours = self._random("lpbhn", 5, "ranking loss, ties free", QUERIES)
        theirs = [printed(12, 5, "ranking loss")[name][0] for name in self.sets]
        rows.append(["ours, ties counted as right", *(_figure(x, 2) for x in ours)])
        rows.append(["paper", *(_figure(x, 2) for x in theirs)])
        return markdown_table(list(zip(*rows, strict=True)))

    def _random(self, model: str, n_ini: int, measure: str, queries: int) -> Floats:
        curves = [self.curves[name, model, "random", n_ini, measure] for name in self.sets]
        return np.array([curve.at(queries).mean() for curve in curves])


def _matched(ours: Floats, theirs: Floats) -> int:
    return int((np.abs(ours - theirs) <= MATCH).sum())


def _beside(ours: Floats, theirs: Floats, decimals: int) -> list[str]:
    pairs = zip(ours, theirs, strict=True)
    return [f"{_figure(one, decimals)} ({_figure(other, decimals)})" for one, other in pairs]


def _figure(value: float, decimals: int) -> str:
    text = f"{value:.{decimals}f}"
    return "?" if np.isnan(value) else text.removeprefix("0") or text
