"""The topics and consumer groups of one stream."""

from dataclasses import dataclass

from askwise.service.errors import InputError
from askwise.service.settings.settings import Settings


@dataclass(frozen=True)
class TopicSpec:
    name: str
    partitions: int = 1
    append_time: bool = False  # stamp records with the broker's clock, not the producer's
    journal: bool = False  # one partition, append time, kept for ever; checked if the topic exists


@dataclass(frozen=True)
class Topics:
    """The names of a stream's topics. `Topics.of(settings)` makes them.

    `stream` is the stream's name, and `partitions` the number that `instances`, `predictions`
    and `results` are created with. `queries`, `labels`, `dead_letters` and `journal` get one.

    >>> Topics.of(Settings(name="tickets")).queries
    'tickets.queries'
    """

    stream: str
    partitions: int
    instances: str
    queries: str
    labels: str
    predictions: str
    dead_letters: str
    journal: str
    results: str

    @staticmethod
    def of(settings: Settings) -> "Topics":
        names = {
            role: name or f"{settings.name}.{role.replace('_', '-')}"
            for role, name in settings.topics
        }
        if len(set(names.values())) < len(names):
            raise InputError("setting topics: two of the stream's topics have the same name")
        return Topics(settings.name, settings.partitions, **names)

    @property
    def rows(self) -> str:
        """Only `askwise label` has it, for the marks by which it knows the rows that it sent."""
        return f"{self.stream}.rows"

    @property
    def usage(self) -> str:
        """Only a stream with a language model has it, for the tokens and money that were used."""
        return f"{self.stream}.usage"

    @property
    def usage_spec(self) -> TopicSpec:
        return TopicSpec(self.usage, append_time=True, journal=True)

    def group(self, role: str) -> str:
        return f"{self.stream}.{role}"

    def specs(self, *only: str) -> list[TopicSpec]:
        """Of the named topics, or of those that every stream has. A login may lack the others."""
        specs = [
            TopicSpec(self.instances, self.partitions),
            TopicSpec(self.predictions, self.partitions),
            TopicSpec(self.queries),
            # The broker's clock orders corrections, whatever the annotators' clocks say.
            TopicSpec(self.labels, append_time=True),
            TopicSpec(self.dead_letters),
            TopicSpec(self.journal, append_time=True, journal=True),
        ]
        if self.results in only:  # the broker's clock tells an erased instance from its successor
            specs.append(TopicSpec(self.results, self.partitions, append_time=True))
        return [spec for spec in specs if spec.name in only or not only]
