"""All that a framework's hook needs beside halluguard's public names. Start with `Exchange`."""

from halluguard.engine.drivers import off_loop
from halluguard.evidence.chat import translate
from halluguard.evidence.messages import Message
from halluguard.hooks.attempts import achained, aresumable, chained, first_prompt, resumable
from halluguard.hooks.calls import Call, as_data
from halluguard.hooks.citations import cite, moved, regrounded, sources_in
from halluguard.hooks.closing import aclosing_all, closing_all
from halluguard.hooks.exchange import Exchange, Part
from halluguard.hooks.observed import Observed
from halluguard.hooks.options import (
    LENGTHS,
    identity_of,
    lifted_limits,
    name_in,
    sample_fields,
    sample_keywords,
    settings_for,
)
from halluguard.hooks.parts import TOOL_CALL, Citation, Copy, Other, Released, Source, Text
from halluguard.hooks.redaction import KEY, as_event, as_metadata, split_fields, without_text
from halluguard.hooks.reports import abstention, joined, passed, supporting_passages
from halluguard.hooks.runs import Run, Runs
from halluguard.hooks.settings import (
    CallSettings,
    Hook,
    HookOptions,
    OnReport,
    OnVerdict,
    kept_context,
    or_default,
    require_functions,
)
from halluguard.hooks.vouching import summary, without_marked
from halluguard.models.generators import refusals
from halluguard.models.generators.base import finish_of
from halluguard.models.generators.logprobs import TOP_LOGPROBS, TokenReader
from halluguard.structured import is_tool_error

__all__ = [
    "KEY",
    "LENGTHS",
    "TOOL_CALL",
    "TOP_LOGPROBS",
    "Call",
    "CallSettings",
    "Citation",
    "Copy",
    "Exchange",
    "Hook",
    "HookOptions",
    "Message",
    "Observed",
    "OnReport",
    "OnVerdict",
    "Other",
    "Part",
    "Released",
    "Run",
    "Runs",
    "Source",
    "Text",
    "TokenReader",
    "abstention",
    "achained",
    "aclosing_all",
    "aresumable",
    "as_data",
    "as_event",
    "as_metadata",
    "chained",
    "cite",
    "closing_all",
    "finish_of",
    "first_prompt",
    "identity_of",
    "is_tool_error",
    "joined",
    "kept_context",
    "lifted_limits",
    "moved",
    "name_in",
    "off_loop",
    "or_default",
    "passed",
    "refusals",
    "regrounded",
    "require_functions",
    "resumable",
    "sample_fields",
    "sample_keywords",
    "settings_for",
    "sources_in",
    "split_fields",
    "summary",
    "supporting_passages",
    "translate",
    "without_marked",
    "without_text",
]
