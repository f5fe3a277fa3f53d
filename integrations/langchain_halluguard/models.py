"""Reaching the model inside LangChain's bindings, retries and fallbacks. The user's objects never change."""

import re
import weakref
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseLanguageModel
from langchain_core.runnables import Runnable, RunnableConfig, RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.configurable import DynamicRunnable

from halluguard.hooks import KEY, TOP_LOGPROBS
from halluguard.models.generators import Prompt

_LENGTHS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict", "max_new_tokens")
# Providers' keywords for tools, for structured output, and for where and how often an answer ends.
_SHAPES_ANSWER = re.compile(r"tool|function|format|schema|mime|grammar|^(?:strict|text|stop|n)$")
_ANSWER_FIELDS = (
    "format",
    "response_format",
    "response_schema",
    "response_mime_type",
    "stop",
    "stop_sequences",
)
_SERVER_FIELDS = (
    "base_url",
    "openai_api_base",
    "anthropic_api_url",
    "azure_endpoint",
    "endpoint_url",
    "region_name",
)
_THINKING_FIELDS = ("thinking", "reasoning", "reasoning_effort", "thinking_budget", "reasoning_config")
_REASONING_NAME = re.compile(r"(?:^|/)(?:gpt-[5-9]|o\d)")
_ROOM, _ROOM_TO_REASON = 2048, 16384  # tokens for a review, whatever the limit on an answer is

_tokens: dict[int, object] = {}  # for each model that has no server to be known by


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


def identity_of(model: Runnable) -> Hashable:
    """What a model's earned trust and its refusals are remembered by."""
    core, options = innermost(model), options_of(model)
    if servers := [options[field] for field in _SERVER_FIELDS if field in options]:
        return repr(
            [type(core), options.get("model") or name_of(core), options.get("deployment_name"), servers]
        )
    if id(core) not in _tokens:
        weakref.finalize(core, _tokens.pop, id(core), None)
    return _tokens.setdefault(id(core), object())


def options_of(model: Runnable) -> dict[str, Any]:
    """The first model's fields, with the keywords that are bound over them."""
    match model:
        case RunnableBindingBase():
            return options_of(model.bound) | model.kwargs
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
        lambda key: key != KEY,
        config,
    )


def for_samples(model: Runnable) -> Runnable:
    """Without what shapes an answer, the model's own listeners, or a cache, which makes samples agree."""
    return rebuilt(model, _bare, _is_neutral, quiet=True)


def _bare(core: Any) -> Runnable:
    changed: dict[str, Any] = {
        name: None for name in (*_ANSWER_FIELDS, "callbacks") if getattr(core, name, None)
    }
    if keywords := getattr(core, "model_kwargs", None):
        changed["model_kwargs"] = {key: value for key, value in keywords.items() if _is_neutral(key)}
    room = _ROOM_TO_REASON if _may_reason(core) else _ROOM
    room = min(room, (getattr(core, "profile", None) or {}).get("max_output_tokens") or room)
    changed |= {name: room for name in _LENGTHS if 0 < (getattr(core, name, None) or 0) < room}
    return core.model_copy(update=changed | {"cache": False, "verbose": False})


def _is_neutral(keyword: str) -> bool:
    return keyword not in _LENGTHS and not _SHAPES_ANSWER.search(keyword)


def for_prompt(model: Runnable, prompt: Prompt, config: RunnableConfig) -> Runnable:
    """With the prompt's settings, as far as the model is known to take them."""
    settings: dict[str, Any] = {}
    if prompt.temperature is not None and _takes_temperature(model):
        settings["temperature"] = prompt.temperature
    if prompt.max_tokens is not None and not _may_reason(model):  # thinking would use them all
        settings["max_tokens"] = prompt.max_tokens
    if prompt.logprobs and hasattr(innermost(model), "top_logprobs"):
        settings.update(logprobs=True, top_logprobs=TOP_LOGPROBS)
    return tuned(model, settings, config)


def _takes_temperature(model: Runnable) -> bool:
    """A model that reasons takes only the default of 1, unless its owner has set another."""
    options = options_of(model)
    if not (options.get("profile") or {}).get("temperature", True):
        return False
    return options.get("temperature") not in (None, 1) or not _may_reason(model, by_profile=False)


def _may_reason(model: Runnable, *, by_profile: bool = True) -> bool:
    """Any model may stand behind the name of an Azure deployment."""
    options = options_of(model)
    return bool(
        (by_profile and (options.get("profile") or {}).get("reasoning_output"))
        or any(options.get(name) and options[name] != {"type": "disabled"} for name in _THINKING_FIELDS)
        or options.get("azure_endpoint")
        or _REASONING_NAME.search(name_of(model))
    )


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
    quiet: bool = False,
) -> Runnable:
    """Change each model inside, and keep only some bound keywords.

    A `config` settles configurable fields, and `quiet` takes away bound callbacks and listeners.
    """
    inside = partial(rebuilt, change=change, keep=keep, config=config, quiet=quiet)
    match model:
        case BaseLanguageModel():
            return change(model)
        case RunnableBindingBase():
            kwargs = {key: value for key, value in model.kwargs.items() if keep(key)}
            bound = inside(model.bound, config=config and merge_configs(model.config, config))
            unheard = {"config": model.config | {"callbacks": []}, "config_factories": []} if quiet else {}
            return model.model_copy(update={"bound": bound, "kwargs": kwargs, **unheard})
        case RunnableWithFallbacks():
            return _each_alternative(model, inside)
        case DynamicRunnable() if config is not None:
            return inside(model.prepare(config)[0])
    return model


def _each_alternative(model: RunnableWithFallbacks, change: Callable[[Runnable], Runnable]) -> Runnable:
    first, *others = map(change, model.runnables)
    return model.model_copy(update={"runnable": first, "fallbacks": others})
