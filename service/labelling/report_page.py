"""A report as one HTML page, which loads nothing and runs nothing."""

from collections.abc import Iterable, Iterator
from html import escape

from askwise.service.core.reports.words import Figure, Report, commonest_first, in_words, spelled

MARK = '<meta name="generator" content="askwise label">'
_HEAD = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
{MARK}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""
_STYLE = """
:root { --page: #fff; --ink: #1f2625; --muted: #59625f; --line: #d5d3cc; --accent: #0f766e;
  --warn: #8a4b08; font: 15px/1.45 system-ui, sans-serif; }
@media screen and (prefers-color-scheme: dark) {
  :root { color-scheme: dark; --page: #141817; --ink: #e4e9e7; --muted: #9aa5a2; --line: #3d4644;
    --accent: #4fd1bd; --warn: #f3c579; }
}
@media print { :root { font-size: 10pt; } }
body { min-width: 34rem; max-width: 54rem; margin: 2rem auto; padding: 0 1rem;
  background: var(--page); color: var(--ink); overflow-wrap: anywhere; }
h1 { font-size: 1.45rem; }
h2 { font-size: 1.05rem; margin: 1.6rem 0 .4rem; }
p { margin: .45rem 0; }
header div { border-left: 4px solid var(--warn); padding-left: .8rem; }
header .met { border-color: var(--accent); }
table { width: 100%; table-layout: fixed; border-collapse: collapse; }
tr { break-inside: avoid; }
th, td { padding: .35rem 1.2rem .35rem 0; text-align: left; font-variant-numeric: tabular-nums; }
th { font-weight: 600; width: 22%; }
thead th, footer { color: var(--muted); font-size: .85rem; }
thead th + th { width: 26%; }
svg { display: block; width: 100%; height: 16px; overflow: visible; }
line { stroke: var(--line); }
.range { stroke: var(--accent); stroke-width: 7; opacity: .45; }
.target { stroke: var(--warn); stroke-width: 2.5; }
circle { fill: var(--accent); }
text { fill: var(--muted); font-size: .75rem; text-anchor: middle; }
text:last-child { text-anchor: end; }
footer { margin-top: 1.5rem; }
"""
_TICKS = (0, 0.25, 0.5, 0.75, 1)
_KEY = "A dot is an estimate, and the band around it is its range."


def report_page(report: Report) -> str:
    words, title = in_words(report), f"How good are the labels in {report['output']}?"
    levels = dict(each["target"].rsplit(">=", 1) for each in report["targets"])
    key = _KEY + " An upright stroke is a target." * bool(levels)
    parts = [
        f"{_HEAD}<title>{escape(title)}</title>\n<style>{_STYLE}</style>",
        f"<header><h1>{escape(title)}</h1>",
        f'<div class="{"met" if report["met"] else "unmet"}">{_paragraphs(words.verdict)}</div>',
        "</header><main><h2>The whole file</h2><table>",
        *_whole(report, levels),
        f"<tr><td></td><td>{_axis(_TICKS)}</td></tr></table>",
        "<h2>Each label</h2><table>",
        *_labels(report, words.table[0], levels),
        *_table("The commonest confusions", words.confusions),
        *_table("The annotator whom people checked", words.accuracy),
        f"</table><h2>How to read this</h2>{_paragraphs([key, *words.notes])}</main>",
        "<footer>This report holds only for the file as askwise wrote it, whose SHA-256 is",
        f"{escape(report['output_sha256'])}.</footer></html>\n",
    ]
    return "\n".join(parts)


def _whole(report: Report, levels: dict[str, str]) -> Iterator[str]:
    if "accuracy" in report:  # which micro-F1 then equals
        target = levels.get("accuracy") or levels.get("f1")
        yield _row("Accuracy", [_plotted(report["accuracy"], "%", target)])
    else:
        yield _row("Micro-F1", [_plotted(report["micro_f1"], "", levels.get("f1"))])
        yield _row("Rows exactly right", [_plotted(report["rows_right"], "%", levels.get("rows"))])


def _labels(report: Report, header: tuple[str, ...], levels: dict[str, str]) -> Iterator[str]:
    labels = commonest_first(report)
    most = max(1, *(row["count"]["high"] for _, row in labels if row["count"]))
    yield _head(header)
    for name, row in labels:
        recall = _plotted(row["recall"], "", levels.get(f"recall:{name}"))
        count = _plotted(row["count"], "rows", top=most)
        yield _row(name, [count, _plotted(row["precision"]), recall])
    count, share = _axis((0, most)), _axis((0, 0.5, 1))
    yield f"<tr><td></td><td>{count}</td><td>{share}</td><td>{share}</td></tr>"


def _table(title: str, table: list[tuple[str, ...]]) -> Iterator[str]:
    if table:
        yield f"</table><h2>{title}</h2><table>{_head(table[0])}"
        yield from (_row(name, [*map(escape, cells)]) for name, *cells in table[1:])


def _head(header: tuple[str, ...]) -> str:
    return f"<thead><tr>{''.join(f'<th>{escape(name)}</th>' for name in header)}</tr></thead>"


def _row(name: str, cells: list[str]) -> str:
    data = "".join(f"<td>{cell}</td>" for cell in cells)
    return f'<tr><th scope="row"><bdi>{escape(name)}</bdi></th>{data}</tr>'


def _plotted(figure: Figure, unit: str = "", target: str | None = None, top: float = 1) -> str:
    if not figure:
        return spelled(figure)
    low, middle, high = (f"{figure[end] / top:.2%}" for end in ("low", "estimate", "high"))
    marks = ['<line x2="100%" y1="8" y2="8"/>', *(_stroke(at, 5) for at in _TICKS)]
    marks.append(f'<line class="range" x1="{low}" x2="{high}" y1="8" y2="8"/>')
    marks += [_stroke(float(target), 0, "target")] if target else []
    marks.append(f'<circle cx="{middle}" cy="8" r="4"/>')
    return spelled(figure, unit) + _picture(marks)


def _stroke(at: float, margin: int, kind: str = "tick") -> str:
    return f'<line class="{kind}" x1="{at:.2%}" x2="{at:.2%}" y1="{margin}" y2="{16 - margin}"/>'


def _axis(ticks: tuple[float, ...]) -> str:
    named = {at: f"{at:,.0f}" if at > 1 else f"{at:g}" for at in ticks}
    return _picture(f'<text x="{at / ticks[-1]:.0%}" y="6">{named[at]}</text>' for at in ticks)


def _picture(marks: Iterable[str]) -> str:
    return f'<svg aria-hidden="true">{"".join(marks)}</svg>'


def _paragraphs(texts: list[str]) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)
