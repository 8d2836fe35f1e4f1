"""From what a person says on the page to the reply that is published."""

from askwise.service.errors import quoted
from askwise.service.oracles.web.forms import AnswerForm
from askwise.service.oracles.web.labels import Judged, QueryLabels
from askwise.service.oracles.web.sheet import Sheet
from askwise.service.serialization.write_replies import Reply


class Refused(Exception):
    """Sending the same again would not help."""


def answer(sheet: Sheet, said: AnswerForm, annotator: str, *, is_open: bool, holds: bool) -> Reply:
    """A later answer replaces the earlier one whole, so the reply repeats what still stands."""
    step, own, others = _step(sheet.labels, said), sheet.own(annotator), sheet.judged(but=annotator)
    taken = others.keys() & step.keys() - own.keys()
    is_list = isinstance(said.labels, list)
    if is_list and is_open:  # it may go over the labels that others have begun with
        taken = set() if holds else {name for name in taken if step[name] != others[name]}
    if taken:
        raise Refused("was answered by someone else")
    unfinished = is_open and not sheet.labels.is_whole(others | own | step)
    whole = sheet.standing(annotator) | step
    last = sheet.latest(annotator)
    as_list = is_list or (last is not None and isinstance(last.verdict, list))
    return _reply(sheet, annotator, whole, own | step, unfinished=unfinished, as_list=as_list)


def skip(sheet: Sheet, said: AnswerForm, annotator: str, *, is_open: bool) -> Reply:
    """It closes the query. Only a skip after Undo takes anything back."""
    standing, own = sheet.standing(annotator), sheet.own(annotator)
    if not (is_open or said.keep):
        takes_back, standing = bool(own), {}
    else:
        name = sheet.labels.renames(said.revision or sheet.labels.revision).get(said.withdraw or "")
        if takes_back := name in own:
            standing, own = ({n: a for n, a in d.items() if n != name} for d in (standing, own))
    if standing and (own or takes_back or not sheet.was_asked_again):
        return _reply(sheet, annotator, standing, own)
    withdraws = takes_back and sheet.was_asked_again
    return Reply(sheet.key, None, annotator=annotator, again=True, withdraws=withdraws)


def closing(sheet: Sheet, annotator: str) -> Reply:
    """For a half-judged query that lacks nothing any more, as its other labels were retired."""
    return _reply(sheet, annotator, sheet.standing(annotator), sheet.own(annotator))


def _step(labels: QueryLabels, said: AnswerForm) -> Judged:
    """Under the labels' present names."""
    revision, given = said.revision or labels.revision, set(said.labels or ())
    if unknown := given.difference(labels.names_at(revision)):
        raise Refused(f"has no label {quoted(min(unknown))}")
    if given and given.isdisjoint(labels.renames(revision)):
        raise Refused(f"needs another look, as {quoted(min(given))} has just been retired")
    if not (step := labels.judged(said.labels, revision)) and labels.names:
        raise Refused("needs another look, as its labels have just been retired")
    return step


def _reply(
    sheet: Sheet,
    annotator: str,
    whole: Judged,
    own: Judged,
    *,
    unfinished: bool = False,
    as_list: bool = False,
) -> Reply:
    names = sheet.labels.names
    is_list = as_list and len(whole) == len(set(names))
    return Reply(
        sheet.key,
        [name for name in names if whole[name]] if is_list else whole,
        annotator=annotator,
        again=True,
        leave_open=unfinished,
        overrules=sheet.overrules(annotator),
        revision=sheet.labels.revision,
        stepped=None if own.keys() == whole.keys() else list(own),
    )
