"""Adding a label to the stream from the page."""

import logging

from askwise.service.core.instance import Json
from askwise.service.core.state.config import LABEL_TEXTS, MAX_LABEL_LENGTH, label_key
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import InputError, quoted
from askwise.service.operations.configure import LabelChanges, reconfigure
from askwise.service.oracles.web.finding.forms import LabelForm
from askwise.service.settings import Settings
from askwise.service.storage.journal import Journal
from askwise.service.transports.base import AccessDenied

log = logging.getLogger(__name__)


def add_label(journal: Journal, settings: Settings, form: LabelForm) -> Json:
    """It changes nothing else, whatever `settings` say of the stream."""
    name = " ".join(form.name.split())
    _check_is_new(name, journal.ledger)
    texts = {
        "label_descriptions": {name: form.description},
        "label_keywords": {name: tuple(form.keywords)},
    }
    try:
        reconfigure(journal, settings.model_copy(update=texts), LABEL_TEXTS, LabelChanges([name]))
    except AccessDenied:
        raise InputError("this page's Kafka login may not write to the journal") from None
    log.info("%s added the label %s", quoted(form.annotator), quoted(name))
    return {"name": name}


def _check_is_new(name: str, ledger: Ledger) -> None:
    if not 0 < len(name) <= MAX_LABEL_LENGTH or not any(map(str.isprintable, name)):
        raise InputError(f"a label's name needs 1 to {MAX_LABEL_LENGTH} characters")
    for known in ledger.labels.latest_names:
        if label_key(known) != label_key(name):
            continue
        if label_key(name) in ledger.labels.current.by_key:
            raise InputError(f"there is a label {quoted(known)} already")
        # Its old answers would come back with it, which is for whoever retired it to decide.
        advice = "`askwise configure --add-label` brings it back"
        raise InputError(f"the label {quoted(known)} was retired; {advice}")
