"""What follows the labels from one revision to the next: descriptions, keywords and rules."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic_core import to_json

from askwise.service.core.state.config import LABEL_TEXTS, StreamConfig
from askwise.service.core.state.entries import Configured
from askwise.service.core.state.labels import next_names
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.rules import (
    MOST_STEPS,
    OutOfSteps,
    Rule,
    RuleGraph,
    Rules,
    as_places,
    read_rules,
    tidy_rules,
)
from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, did_you_mean, quoted

MAX_DESCRIPTION_LENGTH = 1000
MAX_KEYWORDS, MAX_KEYWORD_LENGTH = 100, 100
MAX_TEXTS_BYTES = 100_000  # every query carries them all

Table = dict[str, Any]  # by label name, a description or keywords
OnFault = Callable[[str], None]


def refuse(fault: str) -> None:
    raise InputError(fault)


def carried_over(
    ledger: Ledger, setting: str, labels: Sequence[str], renames: Mapping[str, str]
) -> Table:
    """What each of the next revision's labels had last, before a rename or retirement too."""
    history, by_number = ledger.labels, dict[int, Any]()
    for _, _, entry in ledger.accepted:
        if isinstance(entry, Configured):
            table, then = getattr(entry.config, setting), history.revisions[entry.revision]
            by_number |= {number: table.get(name) for name, number in then.by_name.items()}
    known = {label_key(name): by_number[n] for n, name in enumerate(history.latest_names)}
    known |= {key: by_number[number] for key, number in history.current.by_key.items()}
    moved = {label_key(new): known.pop(label_key(old), None) for old, new in renames.items()}
    known |= moved
    return {name: text for name in labels if (text := known.get(label_key(name)))}


def matched(
    setting: str,
    given: Table,
    labels: Sequence[str],
    renames: Mapping[str, str],
    on_fault: OnFault = refuse,
) -> Iterator[tuple[str, Any]]:
    """Each tidied, under its label's own spelling. An empty one takes the label's away."""
    by_key = next_names(labels, renames)
    for name, text in given.items():
        tidy = text.strip() if isinstance(text, str) else _distinct(text)
        if label_key(name) not in by_key:
            if tidy:
                on_fault(f"{setting}: there is no label {quoted(name)}{did_you_mean(name, labels)}")
        elif limit := _limit_passed(tidy):
            on_fault(f"{setting}: {quoted(name)} may have {limit}")
        else:
            yield by_key[label_key(name)], tidy


def texts_bytes(config: StreamConfig) -> int:
    return sum(len(to_json(table)) for name in LABEL_TEXTS if (table := getattr(config, name)))


def texts_at(ledger: Ledger, revision: int) -> dict[str, Table]:
    """By setting, the present ones of that revision's labels, under the names that they had."""
    history, found = ledger.labels, {}
    for setting in LABEL_TEXTS:
        if table := getattr(ledger.config, setting):
            numbers = history.revisions[revision].by_name.items()
            now = ((name, history.latest_names[number]) for name, number in numbers)
            found[setting] = {name: table[latest] for name, latest in now if latest in table}
    return found


def _distinct(keywords: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, keywords))))


def _limit_passed(text: str | tuple[str, ...]) -> str | None:
    if isinstance(text, str):
        too_long = len(text) > MAX_DESCRIPTION_LENGTH
        return (
            f"a description of at most {MAX_DESCRIPTION_LENGTH:,} characters" if too_long else None
        )
    if len(text) > MAX_KEYWORDS or any(len(keyword) > MAX_KEYWORD_LENGTH for keyword in text):
        return f"at most {MAX_KEYWORDS} keywords of {MAX_KEYWORD_LENGTH} characters each"
    return None


MAX_RULED_LABELS = 2000
_RULES_NAMED = 6


def carried_rules(
    texts: tuple[str, ...], labels: Sequence[str], renames: Mapping[str, str]
) -> tuple[str, ...]:
    """The recorded rules, under the next revision's names and without its retired labels."""
    by_key = {label_key(name): name for name in labels}
    moved = {label_key(old): by_key.get(label_key(new)) for old, new in renames.items()}
    reused = set(map(label_key, renames.values()))  # the label that had such a name is retired
    now = {key: name for key, name in by_key.items() if key not in reused} | moved
    rules = read_rules(texts)
    parents: dict[str, list[str]] = {}
    for child, parent in (rule.labels for rule in rules if rule.kind == "implies"):
        parents.setdefault(child, []).append(parent)

    def nearest_kept(name: str) -> Iterator[str]:
        """A chain through a retired label still holds."""
        reached = [name]
        for each in reached:
            if kept := now.get(label_key(each)):
                yield kept
            else:
                reached += [parent for parent in parents.get(each, ()) if parent not in reached]

    carried = []
    for rule in rules:
        kept = tuple(filter(None, (now.get(label_key(name)) for name in rule.labels)))
        if len(kept) == len(rule.labels):
            carried.append(Rule(rule.kind, kept))
        elif rule.kind != "implies":  # what had the retired label now has none of the group
            carried += [Rule("at_most_one", kept)] * (len(kept) > 1)
        elif retained := now.get(label_key(rule.labels[0])):
            above = nearest_kept(rule.labels[1])
            carried += [Rule("implies", (retained, each)) for each in above if each != retained]
    return _texts(carried)


def matched_rules(
    texts: tuple[str, ...], labels: Sequence[str], renames: Mapping[str, str]
) -> tuple[str, ...]:
    """Under the labels' own spellings. A label that is being renamed may have either name."""
    by_key = next_names(labels, renames)
    matched = []
    for rule in read_rules(texts):
        for name in rule.labels:
            if label_key(name) not in by_key:
                cause = f"there is no label {quoted(name)}{did_you_mean(name, labels)}"
                raise InputError(f"rules: in {quoted(str(rule))}, {cause}")
        names = tuple(by_key[label_key(name)] for name in rule.labels)
        if len(set(names)) < len(names):
            raise InputError(f"rules: {quoted(str(rule))} names a label twice")
        matched.append(Rule(rule.kind, names))
    return _texts(matched)


def edited_rules(
    config: StreamConfig, renames: Mapping[str, str], add: Sequence[str], drop: Sequence[str]
) -> tuple[str, ...]:
    """The rules of `config` with some more and some fewer."""

    def matched(texts: Sequence[str]) -> tuple[str, ...]:
        try:
            return matched_rules(tidy_rules(tuple(texts)), config.labels, renames)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"rules: {error}") from None

    def meaning(rule: Rule) -> object:
        return rule if rule.kind == "implies" else (rule.kind, frozenset(rule.labels))

    kept = {meaning(rule): str(rule) for rule in read_rules(config.rules)}
    for rule in read_rules(matched(drop)):
        if kept.pop(meaning(rule), None) is None:
            hint = did_you_mean(str(rule), config.rules)
            raise InputError(f"--drop-rule: there is no rule {quoted(str(rule))}{hint}")
    rules = matched([*kept.values(), *add])
    check_rules(rules, config.labels, config.single_label)
    return rules


def check_rules(texts: tuple[str, ...], labels: Sequence[str], single_label: bool = False) -> None:
    """Refuses rules that no set of labels obeys, or under which some label can never apply."""
    rules, numbers = read_rules(texts), {name: number for number, name in enumerate(labels)}
    if single_label:
        _check_single(rules, labels)
        return
    if len({name for rule in rules for name in rule.labels}) > MAX_RULED_LABELS:
        raise InputError(f"rules: they may name at most {MAX_RULED_LABELS:,} labels")
    graph = RuleGraph(Rules(rules, numbers))
    try:
        solvable = graph.any_solution is not None
        number = _impossible(graph) if solvable else None
    except OutOfSteps:
        raise InputError("rules: too many groups of exactly one overlap to check them") from None
    if solvable and number is None:
        return
    fault = "no set of labels obeys all of"
    fault = fault if number is None else f"{quoted(labels[number])} could never apply under"
    culprits = _to_blame(rules, numbers, number)
    more = f" and {len(culprits) - _RULES_NAMED} more" * (len(culprits) > _RULES_NAMED)
    raise InputError(f"rules: {fault}: {'; '.join(map(str, culprits[:_RULES_NAMED]))}{more}")


def _check_single(rules: list[Rule], labels: Sequence[str]) -> None:
    if not 2 <= len(labels) <= MAX_RULED_LABELS:
        raise InputError(f"single_label needs 2 to {MAX_RULED_LABELS:,} labels")
    for rule in rules:
        if rule.kind == "implies" or (
            rule.kind == "exactly_one" and len(rule.labels) < len(labels)
        ):
            raise InputError(
                f"with single_label, some label could never apply under {quoted(str(rule))}: "
                "drop that rule, or turn single_label off"
            )


def _impossible(graph: RuleGraph) -> int | None:
    unseen, steps = [1.0] * len(graph.numbers), MOST_STEPS
    for place, number in enumerate(graph.numbers):
        if unseen[place]:
            solution, steps = graph.solve(unseen, steps, including=place)
            if solution is None:
                return number
            for each in as_places(solution):
                unseen[each] = 0
    return None


def _to_blame(rules: list[Rule], numbers: Mapping[str, int], number: int | None) -> list[Rule]:
    """Drops ever smaller runs of rules, for as long as the rest keep the contradiction."""
    steps = MOST_STEPS

    def contradict(some: list[Rule]) -> bool:
        nonlocal steps
        graph = RuleGraph(Rules(some, numbers))
        place = graph.numbers.index(number) if number in graph.numbers else None
        solution, steps = graph.solve([0.0] * len(graph.numbers), steps, including=place)
        return solution is None

    with suppress(OutOfSteps):
        for size in (2**power for power in reversed(range(len(rules).bit_length()))):
            if len(rules) > 64 * size:
                break
            for start in reversed(range(0, len(rules), size)):
                if contradict(rest := rules[:start] + rules[start + size :]):
                    rules = rest
    return rules


def _texts(rules: Iterable[Rule]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(str, rules)))
