"""askwise demo"""

from collections.abc import Iterator
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, echo

from askwise.cli import file_options, options
from askwise.cli.console import counted, progress_bar
from askwise.service.errors import InputError, printable

if TYPE_CHECKING:
    from askwise.evaluation.trial import Round, Sample
    from askwise.service.files import ReadOptions

_RUNS = 5
_CHOSEN, _RANDOM, _HIDDEN = "chosen", "random", "no names"
_LINES = 10
_BAR_WIDTH = 20
_QUERIES_WIDTH = 36


@file_options.reads_files
def demo(
    file: Annotated[
        Path | None,
        Argument(metavar="[FILE]", help="A labelled file.", show_default="support tickets"),
    ] = None,
    budget: Annotated[
        str | None,
        Option(
            metavar="LIMIT",
            help="A share of the rows, or a total such as 150.",
            show_default="25%, or 10% for a FILE or --yeast without --web",
        ),
    ] = None,
    web: Annotated[bool, Option("--web", help="Be the oracle, in a browser.")] = False,
    http: Annotated[
        str | None, options.flag("HOST:PORT", "a free port", "As --web, with the page served here.")
    ] = None,
    yeast: Annotated[
        bool, Option("--yeast", help="Use the yeast genes, which are numbers, and not the tickets.")
    ] = False,
    seed: Annotated[int, Option(min=0, help=f"The first of the {_RUNS} runs' seeds.")] = 0,
    out: Annotated[Path, Option(metavar="FILE", help="The picture: .png, .svg or .pdf.")] = Path(
        "askwise-demo.png"
    ),
    force: options.Force = False,
    # Declared here so that it does not follow ASKWISE_CONFIG.
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file that names FILE's fields.")
    ] = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Run the whole loop on labelled data, and draw its learning curve beside random queries'.

    With text, it also shows what the labels' names bring. It needs no set-up, and leaves your
    streams and settings alone.
    """
    from threadpoolctl import threadpool_limits

    from askwise.evaluation import plots
    from askwise.evaluation.curves import Curve, names_verdict, verdict
    from askwise.evaluation.protocols import paced_budget

    if file and yeast:
        raise InputError("give a FILE or --yeast, not both")
    built_in = not (file or yeast)
    if web or http:
        _be_the_oracle(_read(file, yeast, reading, seed), built_in, budget or "25%", seed, http)
        return
    picture = plots.picture(out, force)
    sample = _read(file, yeast, reading, seed)
    limits = paced_budget([budget or ("25%" if built_in else "10%")], sample.streamed)
    _introduce(sample, built_in, limits[0])
    with threadpool_limits(1):  # on matrices this small, more threads only get in the way
        runs = _run_all(sample, limits, range(seed, seed + _RUNS))
    curves = [Curve.of("chosen queries", runs[_CHOSEN])]
    random = Curve.of("random queries, same model", runs[_RANDOM])
    if _HIDDEN in runs:
        curves.append(Curve.of("chosen queries, labels' names hidden", runs[_HIDDEN]))
        _say(names_verdict(*curves))
        echo()
    title = f"{sample.name}: {sample.streamed:,} rows streamed, budget {limits[0]}"
    measure = f"micro-F1 on {sample.held_out:,} held-out rows"
    _say(verdict(curves[0], random))
    plots.save(plots.learning_curves(curves, title, measure, baseline=random), picture)
    echo(f"The learning curves are in {out}.")


def _be_the_oracle(
    sample: "Sample", built_in: bool, budget: str, seed: int, http: str | None
) -> None:
    from threadpoolctl import threadpool_limits

    from askwise.evaluation.protocols import paced_budget
    from askwise.evaluation.web_trial import TICKET_LABELS, web_trial
    from askwise.service.oracles import run_oracle
    from askwise.service.process import stop_on_signals
    from askwise.service.settings import load_settings

    descriptions = TICKET_LABELS if built_in else {}
    limits = paced_budget([budget], sample.streamed)
    address, token = (http, load_settings(None).web_token) if http else ("127.0.0.1:0", None)
    served = web_trial(sample, limits, seed, descriptions, _say, address, token)
    with threadpool_limits(1), served as (trial, url):
        stop = stop_on_signals()
        what = "model-written support tickets" if built_in else f"rows of {sample.name}"
        _say(
            f"A worker sees {sample.streamed:,} {what}, and may ask you about {limits[0]}. It is "
            f"scored on {sample.held_out:,} others{', which are model-labelled' * built_in}."
        )
        echo(f"\nOpen {url} in a browser. Ctrl-C ends the demo, and keeps nothing.\n")
        run_oracle(trial, stop)


def _read(file: Path | None, yeast: bool, reading: "ReadOptions", seed: int) -> "Sample":
    from askwise.evaluation import trial
    from askwise.service.files import load_dataset

    name, load = ("yeast", trial.yeast) if yeast else ("tickets", trial.tickets)
    name = file.name if file else name
    with progress_bar(f"Reading {name}") as update:
        dataset = load_dataset(file, reading, update) if file else load()
        return trial.Sample.of(name, dataset, seed)


def _introduce(sample: "Sample", built_in: bool, budget: str) -> None:
    rows, names = len(sample.dataset), sample.dataset.label_names
    text = f"{sample.name} has {rows:,} rows and {counted(len(names), 'label')}."
    if built_in:
        text = (
            f"Here are {rows:,} support tickets, which a language model wrote and labelled with "
            f"{', '.join(names[:-1])} and {names[-1]}."
        )
    if sample.labelled < rows:
        text += f" Rows without labels are left out ({rows - sample.labelled:,})."
    if len(sample.rows) < sample.labelled:
        text += f" To stay quick, the demo uses a random sample of {len(sample.rows):,}."
    _say(
        f"{text} A worker sees {sample.streamed:,} of them without their labels and may ask for "
        f"{budget}; an oracle answers from the true labels. The other {sample.held_out:,} are held "
        "out to measure micro-F1."
    )


def _run_all(
    sample: "Sample", limits: tuple[str, ...], seeds: range
) -> dict[str, list[list[tuple[int, float]]]]:
    from askwise.evaluation.trial import run_trial

    contenders = {_CHOSEN: (sample, "variance"), _RANDOM: (sample, "random")}
    others = "with random queries,"
    if sample.texts:
        contenders[_HIDDEN] = (sample.with_names_hidden(), "variance")
        others += " with the labels' names hidden,"
    runs: dict[str, list[list[tuple[int, float]]]] = {name: [] for name in contenders}
    for seed in seeds:
        for name, contender in contenders.items():
            rounds = run_trial(*contender, limits, seed)
            if runs[_CHOSEN]:
                rounds = _behind_bar(rounds, f"seed {seed}, {name}", sample.streamed)
            else:
                rounds = _narrated(rounds, sample)
            runs[name].append([(r.answers, r.f1) for r in rounds if r.answers or sample.texts])
        if seed == seeds[0]:
            echo()
            _say(f"The same {others} and with {len(seeds) - 1} more splits, ends at:")
            echo("\n  seed" + "".join(f"{name:>10}" for name in runs))
        echo(f"{seed:>6}" + "".join(f"{done[-1][-1][1]:>10.3f}" for done in runs.values()))
    echo()
    return runs


def _behind_bar(rounds: Iterator["Round"], description: str, rows: int) -> Iterator["Round"]:
    with progress_bar(description, rows) as update:
        for each in rounds:
            update(each.seen, None)
            yield each


def _narrated(rounds: Iterator["Round"], sample: "Sample") -> Iterator["Round"]:
    """Keeps about ten lines. On a terminal, the line below them follows every round."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console()
    echo(f"\n{'seen':>6}{'asked':>7}  {'micro-F1':<{_BAR_WIDTH + 8}}latest queries")
    kept, latest = -1, ""
    with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=False) as live:
        for each in rounds:
            latest = _beginning([sample.texts.get(id_, id_) for id_ in each.queries]) or latest
            bar = ("█" if console.encoding == "utf-8" else "#") * round(_BAR_WIDTH * each.f1)
            line = Text(f"{each.seen:>6,}{each.asked:>7,}  {each.f1:.3f} ", no_wrap=True)
            line.append(f"{bar:<{_BAR_WIDTH + 2}}", "cyan").append(latest, "dim")
            live.update(line, refresh=True)
            if (tenth := _LINES * each.seen // sample.streamed) > kept:
                kept = tenth
                console.print(line, soft_wrap=True)
            yield each


def _beginning(queries: list[str]) -> str:
    text = printable(" ".join(", ".join(queries).split()))
    if len(text) <= _QUERIES_WIDTH:
        return text
    start = text[: _QUERIES_WIDTH - 3]
    return f"{start.rpartition(' ')[0] or start}..."


def _say(text: str) -> None:
    echo(fill(text, 79, break_on_hyphens=False, break_long_words=False))
