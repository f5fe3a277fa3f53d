"""What a framework's model is known to take, judged by its options: its fields and any bound keywords."""

import re
import weakref
from collections.abc import Hashable, Mapping
from typing import Any

from halluguard.models.generators import Prompt
from halluguard.models.generators.logprobs import TOP_LOGPROBS

Options = Mapping[str, Any]

LENGTHS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict", "max_new_tokens")

_SERVER = re.compile(r"(?:api_base|_url|endpoint)$")
_THINKING = ("thinking", "thinking_dict", "reasoning", "reasoning_effort", "thinking_budget")
_REASONING_NAME = re.compile(r"(?:^|/)(?:gpt-[5-9]|o\d)")
_ROOM, _ROOM_TO_REASON = 2048, 16384  # tokens

# Where providers take the schema of an answer. Anthropic and OpenAI's Responses API nest it under "format".
_FORMATS = ("response_format", "text_format", "response_json_schema", "response_schema", "format")
_HOLDS_FORMAT = ("text", "output_config")

# Keywords, and then fields, for tools, for structured output, and for where and how often an answer ends.
_SHAPES_ANSWER = re.compile(
    r"tool|function|format|schema|mime|grammar|guided|structured|modalities|mcp_servers|web_search|logit_bias"
    r"|^(?:strict|text|stop(?:_sequences)?|n|output_config|prediction|audio)$"
)
_ANSWER_FIELD = re.compile(
    r"(?:response_)?format|response_(?:schema|mime_type|modalities)|stop(?:_sequences)?"
    r"|mcp_servers|logit_bias|cached_content"
)
# With these, a request reads the application's instructions, or joins a conversation that the provider keeps.
_JOINS_CHAT = re.compile(
    r"conversation(?:_id)?|previous_\w+_id|container|cached_content|prompt|instructions|system(?:_instruction)?"
)

_tokens: dict[int, object] = {}  # one for each living model that has no server to be known by


def name_in(options: Options) -> str:
    names = (options.get(field) for field in ("model", "model_name", "model_id", "deployment_name"))
    return next((name for name in names if name and isinstance(name, str)), "")


def identity_of(model: object, options: Options) -> Hashable:
    """What a model's earned trust and its refusals are remembered by, from call to call."""
    if servers := [value for field, value in options.items() if _SERVER.search(field)]:
        return repr([type(model), name_in(options), options.get("deployment_name"), servers])
    if id(model) not in _tokens:
        weakref.finalize(model, _tokens.pop, id(model), None)
    return _tokens.setdefault(id(model), object())


def settings_for(prompt: Prompt, options: Options) -> dict[str, Any]:
    """Those of the prompt's settings that the model takes. `refusals` learns what this cannot know."""
    profile, settings = options.get("profile") or {}, dict[str, Any]()
    # A model that reasons takes only the default temperature of 1, unless its owner has set another.
    takes_temperature = options.get("temperature") not in (None, 1) or not _set_to_reason(options)
    if prompt.temperature is not None and profile.get("temperature", True) and takes_temperature:
        settings["temperature"] = prompt.temperature
    if prompt.max_tokens is not None and not _may_reason(options):  # thinking would use them all
        settings["max_tokens"] = prompt.max_tokens
    if prompt.logprobs and "top_logprobs" in options:
        settings.update(logprobs=True, top_logprobs=TOP_LOGPROBS)
    return settings


def lifted_limits(options: Options) -> dict[str, int]:
    """Higher values for any limits on an answer's length that would cut a review short."""
    room = _ROOM_TO_REASON if _may_reason(options) else _ROOM
    room = min(room, (options.get("profile") or {}).get("max_output_tokens") or room)
    return {name: room for name in LENGTHS if 0 < (options.get(name) or 0) < room}


def sample_keywords(keywords: Options) -> dict[str, Any]:
    """Those keywords of the application's request that may go with a review, a rewrite or a probe."""
    return {
        name: sample_keywords(value) if name == "extra_body" and value else value
        for name, value in keywords.items()
        if not (name in LENGTHS or _SHAPES_ANSWER.search(name) or _JOINS_CHAT.fullmatch(name))
    }


def sample_fields(fields: Options) -> dict[str, Any]:
    """New values for those of a model's fields that shape an answer, and would spoil a request of ours."""
    changed: dict[str, Any] = dict.fromkeys(filter(_ANSWER_FIELD.fullmatch, fields))
    for name in filter(fields.get, ("model_kwargs", "extra_body")):
        changed[name] = sample_keywords(fields[name])
    if fields.get("n"):
        changed["n"] = 1
    return changed | lifted_limits(fields)


def answer_schema(options: Options) -> Any:
    """The schema of a request for JSON: {} if it gives none, and None if the request is for prose."""
    nested = [options[key].get("format") for key in _HOLDS_FORMAT if isinstance(options.get(key), Mapping)]
    match next(filter(None, [*map(options.get, _FORMATS), *nested]), None):
        case "json" | {"type": "json_object"}:
            return {}
        case Mapping() as schema if schema.get("type") != "text":
            return schema
        case schema if hasattr(schema, "model_json_schema"):
            return schema
    return {} if options.get("response_mime_type") == "application/json" else None


def tool_named(name: str, options: Options) -> Mapping[str, Any] | None:
    """The description of one of the request's tools, in whichever provider's form."""
    waiting: list[Any] = [options.get("tools"), options.get("functions")]
    for each in waiting:
        if hasattr(each, "model_dump"):  # Gemini's
            waiting.append(each.model_dump(mode="json", exclude_none=True))
        if isinstance(each, Mapping) and each.get("name") == name:
            return each.get("inputSchema", {}).get("json", each)  # Bedrock's
        if isinstance(each, Mapping | list | tuple):
            waiting += each.values() if isinstance(each, Mapping) else each
    return None


def _may_reason(options: Options) -> bool:
    return bool((options.get("profile") or {}).get("reasoning_output")) or _set_to_reason(options)


def _set_to_reason(options: Options) -> bool:
    """Any model may stand behind the name of an Azure deployment."""
    thinks = any(options.get(name) and options[name] != {"type": "disabled"} for name in _THINKING)
    return thinks or bool(options.get("azure_endpoint") or _REASONING_NAME.search(name_in(options)))
