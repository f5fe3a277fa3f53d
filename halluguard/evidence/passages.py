"""Passages: the texts that an answer is checked against."""

import dataclasses
import datetime
import enum
import json
import re
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import Any, Literal
from uuid import UUID

from halluguard.errors import InputError
from halluguard.evidence.markup import visible_text

MAX_PASSAGES = 1_000_000
MAX_PROMPT = 20_000_000  # characters; it may hold pasted documents

_TEXT_KEYS = ("page_content", "text")
_DOCUMENT_KEYS = {"metadata", "id", "type"}  # what a serialised document holds beside its text
_NOTHING = re.compile(r"""(?:[\s\[\]{}(),"'\x00\u200b-\u200d\u2060\ufeff]|null|None)*+""")
_FIX = "Pass a string, a document, a JSON-like dict, or a list of them."


@dataclass(frozen=True, slots=True)
class Passage:
    """One text that the model was given. Structured data is held as JSON text."""

    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)  # evidence too: a title, a source, a tool call

    @property
    def blank(self) -> bool:
        """True for white space, and for what an empty result is serialised to: `[]`, `{}`, `null`."""
        return _NOTHING.fullmatch(self.text) is not None

    @property
    def about(self) -> str:
        """The metadata, whatever it holds, as a JSON object. Empty if there is none."""
        named = {str(key): value for key, value in self.metadata.items()}
        return json.dumps(named, ensure_ascii=False, default=str, skipkeys=True) if named else ""


@dataclass(frozen=True, slots=True)
class Turn:
    """One step of the conversation. A "call" is the model's use of a tool, and a "tool" is its result."""

    role: Literal["system", "user", "assistant", "call", "tool", "document"]
    text: str = ""
    tool: str = ""  # for a call and for its result, as are the arguments
    arguments: Mapping[str, Any] = field(default_factory=dict)
    failed: bool = False
    passage: int | None = None  # the index of the passage that holds this text, or what counts of it
    words: str = ""  # of a user's message: the user's own, without documents and template
    lacks_report: bool = False  # of an earlier answer: its verified sentences would count, if they were known


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that one answer is checked against."""

    passages: tuple[Passage, ...] = ()  # in the caller's order, blank ones included, so that indices match
    prompt: str = ""  # the user's words: they explain the answer, and support only what is said of the user
    turns: tuple[Turn, ...] = ()  # oldest first; empty unless messages were given
    skipped: tuple[str, ...] = ()  # a sentence for each thing that looked like a source and was not used

    @property
    def has_content(self) -> bool:
        """Whether any passage has content. The prompt does not count: a question supports nothing."""
        return not all(passage.blank for passage in self.passages)

    @property
    def blank(self) -> bool:
        """True when there is nothing to check against, not even a call that found nothing."""
        return not self.has_content and not any("tool" in passage.metadata for passage in self.passages)


def read_evidence(context: object, prompt: str | None = None) -> Evidence:
    """Turn what a caller has into passages: one for each item of a list, or one for anything else.

    Documents of LangChain and LlamaIndex are known by their attributes, so neither is imported.
    """
    if prompt is not None and not isinstance(prompt, str):
        raise InputError(f"`prompt` is of type {type(prompt).__name__}. Pass the user's words as a string.")
    if prompt and len(prompt) > MAX_PROMPT:
        raise InputError(f"`prompt` is over {MAX_PROMPT:,} characters. Pass only the user's words.")
    if isinstance(context, Evidence):
        return dataclasses.replace(context, prompt=prompt) if prompt else context
    return Evidence(_passages(context), prompt or "")


def _passages(context: object) -> tuple[Passage, ...]:
    if context is None:
        return ()
    if isinstance(context, int | float):
        raise InputError(f"`context` is of type {type(context).__name__}, which holds no evidence. {_FIX}")
    if isinstance(context, Set):
        raise InputError("`context` is a set, whose order changes from run to run. Pass a list.")
    if not isinstance(context, Iterable) or _is_one_passage(context):
        return (_passage(context, "`context`"),)
    items = list(islice(context, MAX_PASSAGES + 1))
    if len(items) > MAX_PASSAGES:
        raise InputError(
            f"`context` has over {MAX_PASSAGES:,} passages. Pass only those the model was given."
        )
    return tuple(_passage(item, f"`context[{index}]`") for index, item in enumerate(items))


def _is_one_passage(value: object) -> bool:
    """Tell lists from things that merely iterate: over characters, keys, fields or column names."""
    return (
        isinstance(value, str | bytes | bytearray | Mapping)
        or any(hasattr(value, name) for name in ("model_dump", "columns", "_asdict"))
        or _document(value) is not None
    )


def _passage(item: object, name: str) -> Passage:
    if isinstance(item, str):
        return Passage(visible_text(item))
    if document := _document(item):
        return Passage(visible_text(document.text), document.metadata)
    try:
        data = item._asdict() if hasattr(item, "_asdict") else item
        return Passage(json.dumps(data, ensure_ascii=False, default=_plain))
    except (TypeError, ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"{name} cannot be read as evidence: {cause}. {_FIX}") from None


def _document(item: Any) -> Passage | None:
    """Read a text with metadata. A dict with any further key is a record, so that none of it is lost."""
    if isinstance(item, Passage):
        return item
    if isinstance(item, Mapping):
        key = next((key for key in _TEXT_KEYS if key in item), None)
        if key is None or not item.keys() <= {key, *_DOCUMENT_KEYS}:
            return None
        if "metadata" not in item and len(item) > 1:
            return None
        text, metadata = item[key], item.get("metadata")
    else:
        item = getattr(item, "node", item)  # LlamaIndex's NodeWithScore
        if hasattr(item, "page_content"):
            text = item.page_content
        elif hasattr(item, "metadata"):
            text = item.get_content() if hasattr(item, "get_content") else getattr(item, "text", None)
        else:
            return None
        metadata = getattr(item, "metadata", None)
    if not isinstance(text, str) or not isinstance(metadata, Mapping | None):
        return None
    hidden = getattr(item, "excluded_llm_metadata_keys", ())  # the model never saw these
    return Passage(text, {key: value for key, value in (metadata or {}).items() if key not in hidden})


def _plain(value: Any) -> object:
    """Give `json` a form of the values that tools commonly return."""
    if isinstance(value, Mapping):
        return dict(value)
    if document := _document(value):
        return {"text": document.text, "metadata": document.metadata}
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {entry.name: getattr(value, entry.name) for entry in dataclasses.fields(value)}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta | Decimal | UUID):
        return str(value)
    raise TypeError(f"{type(value).__name__} is neither text nor JSON-like")
