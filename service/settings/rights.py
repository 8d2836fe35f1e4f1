"""The rights that each role's login needs on Kafka."""

from typing import NamedTuple

from askwise.service.errors import InputError
from askwise.service.settings.topics import Topics


class Resource(NamedTuple):
    kind: str  # topic or group
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


# A topic is given by its name in `Topics`, and a group by what follows the stream's name.
_TOPICS = {
    "worker": {
        "Read": "instances queries labels journal",
        "Write": "predictions queries dead_letters journal",
        "DescribeConfigs": "journal",
    },
    "sender": {"Write": "instances"},
    "importer": {"Write": "labels"},
    "function": {"Read": "queries labels", "Write": "labels dead_letters"},
    "replay": {"Read": "queries labels", "Write": "labels"},
    "page": {"Read": "queries labels journal", "Write": "labels"},
    "operator": {
        "Read": "journal labels dead_letters",
        "Write": "journal",
        "Describe": "instances",
    },
}
_GROUPS = {
    "worker": {"Read": "workers learners"},
    "function": {"Read": "oracle.call"},
    "replay": {"Read": "oracle.replay"},
    "page": {"Read": "desk.web", "Describe": "learners"},
    "operator": {"Describe": "workers learners"},
}
_RESULTS = {"worker": ["Write"], "operator": ["Read", "Write"]}
ROLES = tuple(_TOPICS)


def rights_of(role: str, topics: Topics, results: bool) -> dict[str, list[Resource]]:
    """By operation, once the topics exist. `results` is whether the stream publishes them."""
    if role not in ROLES:
        raise InputError(f"--role: give one of {', '.join(ROLES)}")
    rights = {
        operation: [Resource("topic", getattr(topics, name)) for name in names.split()]
        for operation, names in _TOPICS[role].items()
    }
    for operation in _RESULTS.get(role, []) if results else []:
        rights[operation].append(Resource("topic", topics.results))
    for operation, names in _GROUPS.get(role, {}).items():
        groups = [Resource("group", topics.group(name)) for name in names.split()]
        rights.setdefault(operation, []).extend(groups)
    return rights
