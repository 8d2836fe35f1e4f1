"""From what the user sets to a stream's next configuration, and from that to its pipeline."""

from collections.abc import Callable, Collection, Mapping
from importlib import import_module
from inspect import signature
from typing import Any

from pydantic import ValidationError

from askwise.models.adapters import adapt
from askwise.models.features.word_vectors import WordVectors
from askwise.models.kernel import KernelModel
from askwise.models.registry import MODELS
from askwise.service.core.state.config import LABEL_TEXTS, NO_LIMIT, StreamConfig
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.revisions import (
    MAX_TEXTS_BYTES,
    carried_over,
    carried_rules,
    check_rules,
    matched,
    matched_rules,
    texts_bytes,
)
from askwise.service.core.state.settings import EVERY_LABEL, measured_target
from askwise.service.core.training import Embedding, Pipeline
from askwise.service.errors import InputError, did_you_mean, explain, quoted
from askwise.service.pipeline.embedding import Embedder
from askwise.service.pipeline.sentences import SentenceModel
from askwise.service.pipeline.vector_cache import VectorCache
from askwise.service.pipeline.word_tables import table_digest, word_vectors
from askwise.service.settings import Settings
from askwise.service.settings.plugins import load_callable
from askwise.strategies.base import Strategy
from askwise.strategies.registry import REFUSED, STRATEGIES


def build_pipeline(
    config: StreamConfig,
    allowed_modules: Collection[str],
    model: object = None,
    strategy: object = None,
    embedder: Embedding | None = None,
    table: WordVectors | None = None,
    cache: VectorCache | None = None,
) -> Pipeline:
    """What the configuration names, except for a part that is given as an object."""
    if model is None:
        model = _build("model", config.model, config.model_params, MODELS, allowed_modules)
    if strategy is None:
        name, params = config.strategy, config.strategy_params
        strategy = _build("strategy", name, params, STRATEGIES, allowed_modules)
    try:
        model = adapt(model)
    except TypeError as error:
        raise InputError(f"model {config.model!r}: {error}") from None
    if not isinstance(strategy, Strategy):
        kind = type(strategy).__name__
        raise InputError(f"strategy {config.strategy!r} is a {kind}, not a Strategy")
    if not strategy.fits(model):
        models = [name for name in MODELS if strategy.fits(_built_in(MODELS[name])())]
        strategies = [name for name in STRATEGIES if _built_in(STRATEGIES[name])().fits(model)]
        raise InputError(
            f"strategy {config.strategy!r} does not work with model {config.model!r}. "
            f"Models that fit it: {', '.join(models) or 'none'}. "
            f"Strategies that fit the model: {', '.join(strategies)}"
        )
    if (target := measured_target(config.decide)) and not isinstance(model, KernelModel):
        raise InputError(
            f"decide: {target} needs leave-one-out results, which model {config.model!r} does not "
            "have. Use the model `kernel`, or give a fixed threshold such as 0.8"
        )
    if embedder is None and config.embedding is not None:
        sentences = SentenceModel(config.embedding)
        embedder = Embedder(cache.around(sentences) if cache else sentences, sentences.method)
    if table is None and config.word_vectors is not None:
        table = word_vectors(config.word_vectors, config.word_vectors_digest)
    return Pipeline(model, strategy, embedder, table)


def allowed_modules(settings: Settings) -> set[str]:
    own = settings.stream_config
    return {*settings.allow_modules, *modules_named(own.model, own.strategy)}


def modules_named(*names: object) -> set[str]:
    """The modules of those that have the form MODULE:FACTORY."""
    return {name.partition(":")[0] for name in names if isinstance(name, str) and ":" in name}


def _build(
    kind: str,
    name: str,
    params: Mapping[str, Any],
    built_in: Mapping[str, str],
    allowed_modules: Collection[str],
) -> object:
    if name in built_in:
        factory = _built_in(built_in[name])
    elif kind == "strategy" and name in REFUSED:
        raise InputError(f"strategy {name!r} makes no sense: {REFUSED[name]}")
    elif ":" not in name:
        raise InputError(
            f"there is no {kind} {name!r}{did_you_mean(name, built_in)}: "
            f"use one of {', '.join(built_in)}, or MODULE:FACTORY"
        )
    elif (module := name.partition(":")[0]) in allowed_modules:
        factory = load_callable(name)
    else:
        raise InputError(
            f"the {kind} {name!r} is not imported, because no setting of this process names it: "
            f"add {module!r} to allow_modules"
        )
    try:
        _check_names(params, factory)
        return factory(**params)
    except (TypeError, ValueError) as error:
        raise InputError(f"{kind} {name!r}: {error}") from None


def _check_names(params: Collection[str], factory: Callable[..., object]) -> None:
    try:
        taken = signature(factory).parameters.values()
    except ValueError:  # compiled code may have no signature
        return
    valid = [p.name for p in taken if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    unknown = [name for name in params if name not in valid]
    if unknown and not any(p.kind is p.VAR_KEYWORD for p in taken):
        raise ValueError(
            f"there is no parameter {quoted(unknown[0])}{did_you_mean(unknown[0], valid)}: "
            f"it takes {', '.join(valid) or 'none'}"
        )


def _built_in(reference: str) -> Any:
    module, _, attribute = reference.partition(":")
    return getattr(import_module(module), attribute)


def revised(
    ledger: Ledger,
    changes: Mapping[str, Any],
    renames: Mapping[str, str] | None = None,
) -> StreamConfig:
    """Descriptions, keywords and targets change only for the labels that `changes` names."""
    before = ledger.config
    # Parameters belong to the model or strategy that they were given for.
    swapped = [k for k in ("model", "strategy") if changes.get(k) not in (None, getattr(before, k))]
    implied: dict[str, Any] = {f"{kind}_params": {} for kind in swapped}
    implied |= {setting: {} for setting in (*LABEL_TEXTS, "decide")}
    if "word_vectors" in changes:
        implied["word_vectors_digest"] = None
    try:
        after = StreamConfig.model_validate({**dict(before), **implied, **changes})
    except ValidationError as error:
        raise InputError(explain(error)) from None
    if "budget" not in changes:
        after = after.model_copy(update={"budget": _implied_budget(ledger, after)})
    after = _with_texts(ledger, after, renames or {})
    after = _with_targets(ledger, after, renames or {})
    next_rules = matched_rules if "rules" in changes else carried_rules
    rules = next_rules(after.rules, after.labels, renames or {})
    check_rules(rules, after.labels, after.single_label)
    digest = after.word_vectors and (after.word_vectors_digest or table_digest(after.word_vectors))
    return after.model_copy(update={"rules": rules, "word_vectors_digest": digest})


def _implied_budget(ledger: Ledger, after: StreamConfig) -> tuple[str, ...]:
    """A stream that begins with `agreement` may ask for everything, for as long as it has one."""
    if after.agreement and not ledger.revision:
        return NO_LIMIT
    was_implied = ledger.config.agreement and after.budget == NO_LIMIT
    return StreamConfig().budget if was_implied and not after.agreement else after.budget


def _with_targets(ledger: Ledger, config: StreamConfig, renames: Mapping[str, str]) -> StreamConfig:
    names = (EVERY_LABEL, *config.labels)
    table = {EVERY_LABEL: ledger.config.decide.get(EVERY_LABEL)}
    table |= carried_over(ledger, "decide", config.labels, renames)
    table |= matched("decide", config.decide, names, renames)
    return config.model_copy(update={"decide": {n: table[n] for n in names if table.get(n)}})


def _with_texts(ledger: Ledger, config: StreamConfig, renames: Mapping[str, str]) -> StreamConfig:
    labels, merged = config.labels, {}
    for setting in LABEL_TEXTS:
        table = carried_over(ledger, setting, labels, renames)
        table |= matched(setting, getattr(config, setting), labels, renames)
        merged[setting] = {name: table[name] for name in labels if table.get(name)}
    if texts_bytes(config := config.model_copy(update=merged)) > MAX_TEXTS_BYTES:
        raise InputError(
            f"label_descriptions and label_keywords may take at most {MAX_TEXTS_BYTES:,} bytes "
            "together"
        )
    return config
