"""Reaching the model inside LangChain's bindings, retries and fallbacks. The user's objects never change."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable

from halluguard.hooks import KEY
from halluguard.models.generators import Prompt
from halluguard.models.generators.logprobs import TOP_LOGPROBS

_LENGTHS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict", "max_new_tokens")
# Providers' keywords for tools, for structured output, and for where and how often an answer ends.
_SHAPES_ANSWER = re.compile(r"tool|function|format|schema|mime|grammar|^(?:strict|text|stop|n)$")
_FORMAT_FIELDS = ("format", "response_format", "response_schema", "response_mime_type")


def innermost(model: Runnable) -> Any:
    """The model that a call reaches first."""
    match model:
        case RunnableBindingBase(bound=inner) | RunnableWithFallbacks(runnable=inner):
            return innermost(inner)
        case DynamicRunnable(default=inner):
            return innermost(inner)
    return model


def name_of(model: Runnable) -> str:
    core = innermost(model)
    names = (getattr(core, field, None) for field in ("model_name", "model", "model_id"))
    return next((name for name in names if name and isinstance(name, str)), type(core).__name__)


def caches(model: Runnable) -> bool:
    cache = getattr(innermost(model), "cache", False)
    return (get_llm_cache() if cache is None else cache) not in (None, False)


def unguarded(model: Runnable) -> Runnable:
    """Without any guard around it: rewrites and probes are not answers."""
    return rebuilt(
        model,
        lambda core: unguarded(core.unbound) if hasattr(core, "unbound") else core,
        lambda key: key != KEY,
    )


def for_samples(model: Runnable, config: RunnableConfig) -> Runnable:
    """Without tools or a response format, and without a cache, from which all samples would agree."""
    return rebuilt(model, _bare, _is_neutral, config)


def _bare(core: Any) -> Runnable:
    changed: dict[str, Any] = {name: None for name in _FORMAT_FIELDS if getattr(core, name, None)}
    if keywords := getattr(core, "model_kwargs", None):
        changed["model_kwargs"] = {key: value for key, value in keywords.items() if _is_neutral(key)}
    if caches(core):
        changed["cache"] = False
    return core.model_copy(update=changed) if changed else core


def _is_neutral(keyword: str) -> bool:
    return not _SHAPES_ANSWER.search(keyword)


def for_prompt(model: Runnable, prompt: Prompt, config: RunnableConfig) -> Runnable:
    """With the prompt's settings, as far as the model's profile allows them."""
    core = innermost(model)
    profile, settings = getattr(core, "profile", None) or {}, dict[str, Any]()
    if prompt.temperature is not None and profile.get("temperature", True):
        settings["temperature"] = prompt.temperature
    if prompt.max_tokens is not None and not profile.get("reasoning_output"):  # thinking would use them all
        settings["max_tokens"] = prompt.max_tokens
    if prompt.logprobs and hasattr(core, "top_logprobs"):
        settings.update(logprobs=True, top_logprobs=TOP_LOGPROBS)
    return tuned(model, settings, config)


def tuned(model: Runnable, settings: dict[str, Any], config: RunnableConfig | None = None) -> Runnable:
    """With other settings, which win over any that are bound."""
    if not settings:
        return model
    replaced = {*settings, *(_LENGTHS if "max_tokens" in settings else ())}
    return rebuilt(model, partial(_with_fields, settings), lambda key: key not in replaced, config)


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


def _with_fields(settings: dict[str, Any], core: Any) -> Runnable:
    """Not every provider takes these as keywords, but nearly all have them as fields."""
    fields = type(core).model_fields
    length = next((name for name in _LENGTHS if name in fields), "max_tokens")
    named = {length if key == "max_tokens" else key: value for key, value in settings.items()}
    changed = {key: value for key, value in named.items() if key in fields}
    copy = core.model_copy(update=changed) if changed else core
    keywords = {key: value for key, value in named.items() if key not in fields}
    return copy.bind(**keywords) if keywords else copy


def rebuilt(
    model: Runnable,
    change: Callable[[Any], Runnable],
    keep: Callable[[str], bool] = lambda _: True,
    config: RunnableConfig | None = None,
) -> Runnable:
    """Change each model inside, and keep only some bound keywords. A `config` settles configurable fields."""
    inside = partial(rebuilt, change=change, keep=keep, config=config)
    match model:
        case BaseLanguageModel():
            return change(model)
        case RunnableBindingBase():
            kwargs = {key: value for key, value in model.kwargs.items() if keep(key)}
            bound = inside(model.bound, config=config and merge_configs(model.config, config))
            return model.model_copy(update={"bound": bound, "kwargs": kwargs})
        case RunnableWithFallbacks():
            return _each_alternative(model, inside)
        case DynamicRunnable() if config is not None:
            return inside(model.prepare(config)[0])
    return model


def _each_alternative(model: RunnableWithFallbacks, change: Callable[[Runnable], Runnable]) -> Runnable:
    first, *others = map(change, model.runnables)
    return model.model_copy(update={"runnable": first, "fallbacks": others})
