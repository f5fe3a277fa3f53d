"""JSON in an answer that is no data: a call that the model wrote as text, or code for the reader to use."""

import re
from collections.abc import Sequence

from halluguard.structured.fields import Field
from halluguard.text.sentence import Sentence
from halluguard.text.split.code import introduces_code
from halluguard.text.split.splitter import Piece

_NAME_KEYS = ("/name", "/action", "/tool")
_ARGUMENTS = re.compile(r"/(?:arguments|args|parameters|(?:action|tool)_input)(?:/|$)")
_REACT = re.compile(r"\bAction Input\W*$")


def tool_called(block: Sentence, fields: Sequence[Field]) -> str | None:
    """The name of the tool, if the value is a call. ReAct's own line gives none."""
    if _REACT.search(block.lead_in):
        return ""
    match [field for field in fields if not _ARGUMENTS.match(field.path)]:
        case [name] if name.path in _NAME_KEYS and len(fields) > 1 and name.value != "Final Answer":
            return name.wording
    return None


def is_snippet(piece: Piece) -> bool:
    """Whether it stands in a fence under words such as "Add this to tsconfig.json:", and so is code."""
    return piece.fenced and introduces_code(piece.place.lead_in)
