"""Reaching the model inside LangChain's bindings, retries and fallbacks. The user's objects never change."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable

from halluguard.hooks import KEY, LENGTHS, name_in, sample_fields, sample_keywords

Options = Mapping[str, Any]


def innermost(model: Runnable) -> Any:
    """The model that a call reaches first."""
    match model:
        case RunnableBindingBase(bound=inner) | RunnableWithFallbacks(runnable=inner):
            return innermost(inner)
        case DynamicRunnable(default=inner):
            return innermost(inner)
    return model


def alternatives(model: Runnable) -> list[Runnable]:
    """The model and each of its fallbacks alone, with what is bound around them."""
    match model:
        case RunnableBindingBase():
            return [model.model_copy(update={"bound": each}) for each in alternatives(model.bound)]
        case RunnableWithFallbacks():
            return [each for runnable in model.runnables for each in alternatives(runnable)]
    return [model]


def is_made_for_each_call(model: Runnable) -> bool:
    """Whether it is `init_chat_model`'s stand-in for a model that the config chooses."""
    return type(model).__name__ == "_ConfigurableModel"  # LangChain does not export it


def configured(model: Runnable, config: RunnableConfig) -> Runnable:
    """The model that a call with this config reaches."""
    return rebuilt(model, lambda core: core, config=config)


def name_of(model: Runnable) -> str:
    return name_in(options_of(model)) or type(innermost(model)).__name__


def options_of(model: Runnable) -> dict[str, Any]:
    """The first model's fields, with the keywords that are bound over them."""
    match model:
        case RunnableBindingBase():
            return {**options_of(model.bound), **model.kwargs}
        case RunnableWithFallbacks(runnable=inner) | DynamicRunnable(default=inner):
            return options_of(inner)
    fields = vars(model)
    return fields | (fields.get("model_kwargs") or {}) | (fields.get("additional_model_request_fields") or {})


def caches(model: Runnable) -> bool:
    cache = getattr(innermost(model), "cache", False)
    return (get_llm_cache() if cache is None else cache) not in (None, False)


def unguarded(model: Runnable, config: RunnableConfig) -> Runnable:
    """Without any guard around it: reviews, rewrites and probes are not answers."""
    return rebuilt(
        model,
        lambda core: unguarded(core.unbound, config) if hasattr(core, "unbound") else core,
        partial(_without, [KEY]),
        config,
    )


def for_samples(model: Runnable) -> Runnable:
    """Without what shapes an answer, the model's own listeners, or a cache, which makes samples agree."""
    return rebuilt(model, _bare, sample_keywords, quiet=True)


def _bare(core: Any) -> Runnable:
    return core.model_copy(update=sample_fields(vars(core)) | {"cache": False, "callbacks": None})


def tuned(model: Runnable, settings: dict[str, Any], config: RunnableConfig | None = None) -> Runnable:
    """With other settings, which win over any that are bound."""
    if not settings:
        return model
    replaced = {*settings, *(LENGTHS if "max_tokens" in settings else ())}
    return rebuilt(model, partial(_with_fields, settings), partial(_without, replaced), config)


def extended(model: Runnable, extend: Callable[[Any], Runnable]) -> Runnable:
    """Give each model inside its tools or schema. LangChain's own way loses retries and bound keywords."""
    inside = partial(extended, extend=extend)
    match model:
        case RunnableBindingBase():
            kwargs = {key: value for key, value in model.kwargs.items() if "tool" not in key}
            return model.model_copy(update={"bound": inside(model.bound), "kwargs": kwargs})
        case RunnableWithFallbacks():
            return _each_alternative(model, inside)
    return extend(model)


def _without(names: Collection[str], keywords: Options) -> Options:
    return {name: value for name, value in keywords.items() if name not in names}


def _with_fields(settings: dict[str, Any], core: Any) -> Runnable:
    """Not every provider takes these as keywords, but nearly all have them as fields."""
    fields = type(core).model_fields
    length = next((name for name in LENGTHS if name in fields), "max_tokens")
    named = {length if key == "max_tokens" else key: value for key, value in settings.items()}
    changed = {key: value for key, value in named.items() if key in fields}
    copy = core.model_copy(update=changed) if changed else core
    keywords = {key: value for key, value in named.items() if key not in fields}
    return copy.bind(**keywords) if keywords else copy


def rebuilt(
    model: Runnable,
    change: Callable[[Any], Runnable],
    keep: Callable[[Options], Options] = dict,
    config: RunnableConfig | None = None,
    quiet: bool = False,
) -> Runnable:
    """Change each model inside, and `keep` only some of the bound keywords.

    A `config` settles configurable fields, and `quiet` takes away bound callbacks and listeners.
    """
    inside = partial(rebuilt, change=change, keep=keep, config=config, quiet=quiet)
    match model:
        case BaseLanguageModel():
            return change(model)
        case RunnableBindingBase():
            kwargs = keep(model.kwargs)
            bound = inside(model.bound, config=config and merge_configs(model.config, config))
            unheard = {"config": model.config | {"callbacks": []}, "config_factories": []} if quiet else {}
            return model.model_copy(update={"bound": bound, "kwargs": kwargs, **unheard})
        case RunnableWithFallbacks():
            return _each_alternative(model, inside)
        case DynamicRunnable() if config is not None:
            return inside(model.prepare(config)[0])
        case _ if config is not None and is_made_for_each_call(model):
            return inside(model._model(config))  # type: ignore[attr-defined]
    return model


def _each_alternative(model: RunnableWithFallbacks, change: Callable[[Runnable], Runnable]) -> Runnable:
    first, *others = map(change, model.runnables)
    return model.model_copy(update={"runnable": first, "fallbacks": others})
