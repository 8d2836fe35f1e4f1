"""The pairs of a model and a strategy that a simulation compares."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from askwise.service.core.state.config import StreamConfig
from askwise.service.core.training import Recipe
from askwise.service.pipeline.by_name import build_recipe, modules_named


@dataclass(frozen=True)
class Choice:
    """A model or a strategy: a built-in name or MODULE:FACTORY, and its parameters."""

    name: str
    params: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return ",".join([self.name, *(f"{name}={value}" for name, value in self.params.items())])


RANDOM = Choice("random")


@dataclass(frozen=True)
class Contender:
    model: Choice
    strategy: Choice

    @property
    def baseline(self) -> "Contender":
        return Contender(self.model, RANDOM)

    def build(self) -> Recipe:
        model, strategy = self.model, self.strategy
        config = StreamConfig(
            model=model.name,
            model_params=model.params,
            strategy=strategy.name,
            strategy_params=strategy.params,
        )
        return build_recipe(config, modules_named(model.name, strategy.name))


def line_up(models: Sequence[Choice], strategies: Sequence[Choice]) -> list[Contender]:
    """Each model with `random` and with each strategy. Raises for a pair that does not fit."""
    contenders: list[Contender] = []
    for model in models:
        for strategy in [RANDOM, *(strategies or [_default_for(model)])]:
            if (contender := Contender(model, strategy)) not in contenders:
                contender.build()
                contenders.append(contender)
    return contenders


def names_of(contenders: Sequence[Contender]) -> list[str]:
    """The model is named only where there are several."""
    if all(each.model == contenders[0].model for each in contenders):
        return [str(each.strategy) for each in contenders]
    return [f"{each.model} + {each.strategy}" for each in contenders]


def _default_for(model: Choice) -> Choice:
    usual = Contender(Choice(StreamConfig().model), Choice(StreamConfig().strategy))
    fits = usual.build().strategy.fits(Contender(model, RANDOM).build().model)
    return usual.strategy if fits else Choice("score-dev")
