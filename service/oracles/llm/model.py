"""Each try at a query: its prompt, what it may cost, and what follows from the reply."""

import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Gauge

from askwise.service.errors import quoted
from askwise.service.oracles.call.caller import Function, Service
from askwise.service.oracles.call.failures import Again, Halt, Hopeless, WrongReturn, failure_of
from askwise.service.oracles.llm.endpoint import Endpoint, Reply, TooLong, Unserved
from askwise.service.oracles.llm.meter import Meter, Usage
from askwise.service.oracles.llm.prompt import Prompt, item_of, labels_in, length_of, prompt_for
from askwise.service.serialization.queries import QueryFields
from askwise.service.settings import Settings, Topics
from askwise.service.settings.settings import LlmSettings
from askwise.service.transports.base import BrokerUnavailable, Transport

if TYPE_CHECKING:  # it loads SciPy, which only examples need
    from askwise.service.view import View

logger = logging.getLogger(__name__)

_FEWEST_CHARACTERS = 200
_MORE_ROOM = 4  # for the reply after one that was cut off
_GREETING = {"id": "", "instance": {"text": "Hello"}, "label_set": ["greeting"]}


@dataclass(eq=False)
class _Try(Again):
    characters: int
    reply_tokens: int
    has_examples: bool = True
    is_last: bool = False  # a reply that was paid for could not be used


class LanguageModel(Service):
    """For `CallOracle`, in place of a function. It needs a `view` for the examples in a prompt."""

    def __init__(
        self, endpoint: Endpoint, transport: Transport, settings: Settings, view: "View | None"
    ) -> None:
        self._endpoint, self._settings, self._view = endpoint, settings.llm, view
        self.meter = Meter(transport, Topics.of(settings), settings.llm)
        self.counts = Counter[str]()  # of the queries that were unsure, refused or shortened
        if view:
            from askwise.service.oracles.llm.nearest import Nearest

            self._nearest = Nearest(settings.call.annotator, settings.llm.examples)

    def instruct(self, guidelines: str) -> None:
        """For the calls that have not begun."""
        self._settings = self._settings.model_copy(update={"instructions": guidelines})

    def greet(self) -> None:
        """One small call with nothing of the user's in it. Raises Halt if no call can succeed."""
        prompt = prompt_for(_GREETING, LlmSettings(), _FEWEST_CHARACTERS)
        most = Usage.of(prompt.most_tokens, self._settings.reply_tokens, self._settings)
        while self.meter.reserve(most):
            try:
                self._ask(prompt, most)
            except Again:
                continue
            except Halt:
                raise
            except Exception as error:  # the retries are for a server that is busy or slow
                if isinstance(error, TooLong):
                    raise Halt(f"--reply-tokens is too many for this model: {error}") from None
                if isinstance(error, Unserved) and error.status is None:
                    raise Halt(str(error)) from None
                logger.warning("The first call %s", failure_of(error))
            break
        if self._endpoint.format != "json_schema":
            logger.warning("The endpoint takes no schema, so replies are only checked afterwards")

    def prepare(self, query: QueryFields, again: Again | None) -> Function | None:
        settings, examples = self._settings, []
        first = _Try(settings.max_characters, settings.reply_tokens)
        try_ = again if isinstance(again, _Try) else first
        if not item_of(query.get("instance")):
            return _nothing_to_read
        if self._view and try_.has_examples:
            self._view.follow()
            if self._view.is_reading:
                return None
            examples = self._nearest.to(query, ledger) if (ledger := self._view.ledger) else []
        prompt = prompt_for(query, settings, try_.characters, examples)
        most = Usage.of(prompt.most_tokens, try_.reply_tokens, settings)
        try_ = replace(try_, has_examples=bool(examples))
        return partial(self._answer, prompt, most, try_) if self.meter.reserve(most) else None

    def tend(self) -> None:
        with suppress(BrokerUnavailable):  # it is written with the next
            self.meter.record()

    def close(self) -> None:
        with suppress(BrokerUnavailable):
            self.meter.record(at_once=True)
        self.meter.close()

    def show_in(self, registry: CollectorRegistry) -> None:
        name, whose = "askwise_oracle_llm", "that the stream has used on language models."
        tokens = Gauge(f"{name}_tokens", f"Tokens {whose}", ["kind"], registry=registry)
        tokens.labels("input").set_function(lambda: self.meter.in_all.read)
        tokens.labels("output").set_function(lambda: self.meter.in_all.written)
        cost = Gauge(f"{name}_cost", f"Money {whose}", registry=registry)
        cost.set_function(lambda: self.meter.in_all.cost)

    def _answer(
        self, prompt: Prompt, most: Usage, try_: _Try, query: QueryFields
    ) -> list[str] | None:
        length = length_of(item_of(query["instance"]))
        try:
            reply = self._ask(prompt, most)
        except Again:
            raise try_ from None
        except TooLong:
            if try_.has_examples:
                raise replace(try_, has_examples=False) from None
            if (half := min(length, try_.characters) // 2) < _FEWEST_CHARACTERS:
                raise Hopeless("that the prompt is too long even with a short text") from None
            raise replace(try_, characters=half) from None
        if reply.text is None:
            logger.warning("Query %s: the model refused it, so it is skipped", quoted(query["id"]))
            self.counts["refused"] += 1
            return None
        try:
            if reply.is_cut_off:
                raise WrongReturn(f"a reply that was cut off at {try_.reply_tokens:,} tokens")
            labels = labels_in(reply.text, query)
        except WrongReturn as error:
            if try_.is_last:
                raise Hopeless(*error.args) from None
            logger.warning("Query %s: the model returned %s", quoted(query["id"]), error)
            room = try_.reply_tokens * (_MORE_ROOM if reply.is_cut_off else 1)
            raise replace(try_, reply_tokens=room, is_last=True) from None
        self.counts.update(unsure=labels is None, shortened=length > try_.characters)
        return labels

    def _ask(self, prompt: Prompt, most: Usage) -> Reply:
        used = most  # a call that broke off may have been served in full
        try:
            reply = self._endpoint.ask(prompt, most.written)
            if reply.tokens:
                used = Usage.of(*reply.tokens, self._settings)
            elif not reply.is_cut_off:
                used = Usage.of(most.read, len((reply.text or "").encode()), self._settings)
            return reply
        except (Unserved, Again, Halt):
            used = Usage()
            raise
        finally:
            self.meter.settle(most, used)


def _nothing_to_read(_: QueryFields) -> None:
    raise Hopeless("nothing, since the instance has neither text nor named features")
