"""The shapes of other tools' exports: which columns are what, and who answered what."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from askwise.service.errors import quoted
from askwise.service.files.columns.values import as_text, is_missing, truth, unpacked
from askwise.service.files.table import Labels, NamedRows, Sample, fault

ANSWERS = "\0answers"  # a record's key that no column has
Answer: TypeAlias = tuple[Any, Mapping[str, Any]]  # who gave it, and the cells that hold it


def label_studio(task: Mapping[str, Any]) -> list[Answer]:
    """Predictions and cancelled annotations are no answers, nor is a remark or a rating alone."""
    given: list[Answer] = []
    for each in task["annotations"]:
        results = [] if each.get("was_cancelled") or each.get("skipped") else each["result"]
        chosen = [result["value"] for result in results if _is_choice(result)]
        if chosen or (results is each.get("result") and not results):
            given.append((each.get("completed_by"), {"annotations": chosen}))
    return given


def _is_choice(result: Mapping[str, Any]) -> bool:
    parts = result.get("value", {}).keys()
    if parts & {"start", "x"} or not parts & {"choices", "taxonomy", "text", "rating", "number"}:
        cause = f"{quoted(result.get('from_name'))} is of the type {quoted(result.get('type'))}"
        raise ValueError(f"{cause} or marks a part; only choices about a whole task are labels")
    return bool(parts & {"choices", "taxonomy"})


def prodigy(task: Mapping[str, Any]) -> list[Answer]:
    verdict, labels = as_text(task.get("answer")).strip().lower(), None
    if verdict == "accept" and not is_missing(chosen := unpacked(task.get("accept"))):
        options = unpacked(task.get("options")) or ()
        texts = {each["id"]: each.get("text") for each in options if isinstance(each["id"], int)}
        labels = [texts.get(id_) or id_ for id_ in chosen] if isinstance(chosen, list) else chosen
    elif verdict in ("accept", "reject") and not is_missing(task.get("label")):
        labels = {as_text(task["label"]).strip(): verdict == "accept"}
    cells = dict.fromkeys(["labels", *task.keys() & {"label", "accept"}], labels)
    return [(task.get("_annotator_id") or task.get("_session_id"), cells)]


def argilla(record: Mapping[str, Any]) -> list[Answer]:
    """Responses are objects, or lists side by side. Drafts and discarded ones are no answers."""
    questions = matching(_RESPONSES, record)
    by_user: dict[object, dict[str, Any]] = {}
    for name in questions:
        users, states = (unpacked(record.get(f"{name}.{part}")) for part in ("users", "status"))
        for at, each in enumerate(unpacked(record[name]) or ()):
            if not isinstance(each, dict):
                user, state = users and users[at], states and states[at]
                each = {"value": each, "user_id": user, "status": state}
            if each.get("status") not in ("draft", "discarded"):
                cells = by_user.setdefault(each.get("user_id") or (at,), dict.fromkeys(questions))
                cells[name] = [each["value"]] if isinstance(each["value"], str) else each["value"]
    return [(None if isinstance(who, tuple) else who, by_user[who]) for who in by_user]


def one_answer(row: Mapping[str, Any]) -> list[Answer]:
    """Of Label Studio's CSV and JSON-MIN, and of Argilla 1."""
    void = truth(row.get("was_cancelled")) or row.get("status") in ("Discarded", "Edited")
    given = not (void or is_missing(row.get("annotation_id", row.get("annotation"))))
    return [(row.get("annotator") or row.get("annotation_agent"), row)] * given


class Tool(NamedTuple):
    """Columns are given by patterns. The user's flags overrule them."""

    name: str
    marks: str  # the tool is known by a column for each of these, between spaces
    labels: str = ""
    left_out: str = ""
    answers: Callable[[Mapping[str, Any]], list[Answer]] | None = None
    id: str = ""


_RESPONSES = r"responses\.[^.]+|.+\.responses"
_STUDIO = "annotation_id|annotator.*|lead_time|agreement|was_cancelled|(created|updated)_at"
_PRODIGY = r"_.*|labels?|accept|answer|options|config\..*|score|priority|flagged|versions.*"
_ARGILLA = r"(.+\.)?(responses|suggestions?|vectors)(\..+)?|_server_id|status"
_ARGILLA_1 = r"(annotation|prediction|metrics|vectors|inputs|explanation).*|multi_label|status"
_GITHUB = r".*(\.|url|[rR]eason|association|Groups|Items).*|assignees?|comments|state|locked|closed"
_QUALTRICS = r"Status|IPAddress|Progress|Duration.*|Finished|(Recipient|Location)\w+|Distrib\w+"
RIS = Tool("RIS", "", "", "(?!(title|abstract)$).*")
TASKS = Tool("Label Studio", "", "annotations", "labels?", label_studio)
FLAT_TASKS = Tool("Label Studio", "annotation_id annotator|lead_time", "", _STUDIO, one_answer)
_TOOLS = (
    FLAT_TASKS,
    Tool("Prodigy", "answer=(accept|reject|ignore) label|accept", "labels", _PRODIGY, prodigy),
    Tool("Argilla", rf"{_RESPONSES} status|fields\..+|.+\.users", _RESPONSES, _ARGILLA, argilla),
    Tool("Argilla", "annotation annotation_agent", "annotation", _ARGILLA_1, one_answer),
    Tool("GitHub", "(?-i:number) title labels body|state|url", "labels", _GITHUB, id="number"),
    Tool("Jira", "Issue.key Labels", "Labels", "(?!(Summary|Description)$).*", id="Issue key"),
    Tool("Jira", "key fields.labels", "fields.labels", r"(?!fields.(summ|descr)\w+$).*", id="key"),
    Tool("doccano", "id text|data label (?-i:Comments)", "label", "Comments"),
    Tool("Qualtrics", "StartDate ResponseId", "", _QUALTRICS, id="ResponseId"),
    Tool("SetFit", "label label_text", "label_text", "label"),
)
NO_TOOL = Tool("", "")


def find_tool(columns: Sequence[str], sample: Sample) -> Tool:
    answer = matching("answer", columns)
    signs = {*columns, *(f"answer={row.get(name)}" for name in answer for _, row in sample)}
    known = (tool for tool in _TOOLS if all(matching(mark, signs) for mark in tool.marks.split()))
    return next(known, NO_TOOL)


def matching(pattern: str, columns: Iterable[str]) -> list[str]:
    return list(filter(re.compile(pattern or "(?!)", re.IGNORECASE).fullmatch, columns))


def with_answers(path: Path, records: NamedRows, tool: Tool, keep_rows: bool) -> NamedRows:
    """Each record with its instance's answers, which some tools spread over several records."""
    gathered: dict[object, list[Answer]] = {}
    held: list[tuple[int, dict[str, Any]]] = []
    for line, record in records:
        lower = {name.lower(): cell for name, cell in record.items()}
        record = record | {name: lower[name] for name in matching(tool.left_out, lower)}
        try:
            given = tool.answers(record) if tool.answers else []
        except (ValueError, AttributeError, LookupError, TypeError) as error:
            unlike = f"this is not a record as {tool.name} writes it"
            raise fault(path, line, error if isinstance(error, ValueError) else unlike) from None
        record = {**record, **(given[0][1] if given else {}), ANSWERS: given}
        key = tuple(as_text(lower.get(name)) for name in ("id", "_input_hash", "text"))
        if tool is not FLAT_TASKS and tool.answers is not prodigy:
            yield line, record
        elif (every := gathered.setdefault(key if any(key) else len(held), given)) is given:
            held.append((line, record))
        else:
            every += given
            held += [(line, record | {ANSWERS: every})] * keep_rows
    yield from held


def by_annotator(given: Sequence[tuple[Any, Labels]]) -> dict[str | int, Labels]:
    """A person's later word stands. Answers with no name are numbered, and each counts."""
    found: dict[str | int, Labels] = {}
    for at, (who, labels) in enumerate(given):
        who = as_text(who.get("email") or who.get("id") if isinstance(who, dict) else who) or at
        if isinstance(labels, dict) and isinstance(earlier := found.get(who), dict):
            labels = earlier | labels
        elif isinstance(labels, dict) and isinstance(earlier, list):
            labels = [name for name, yes in (dict.fromkeys(earlier, True) | labels).items() if yes]
        found[who] = labels
    return found


def majority(votes: Sequence[Labels]) -> Labels | None:
    """A label on which they are tied is not judged."""
    lead = {name: 0 for vote in votes for name in vote}
    for vote in votes:
        for name in vote if isinstance(vote, dict) else lead:
            lead[name] += 1 if (vote[name] if isinstance(vote, dict) else name in vote) else -1
    if any(isinstance(vote, list) for vote in votes) and all(lead.values()):
        return [name for name in lead if lead[name] > 0]
    return {name: lead[name] > 0 for name in lead if lead[name]} or None
