"""The kinds of claim that the checker passes with confidence even when they are wrong."""

import re

from halluguard.evidence.passages import Evidence

_KINDS = {
    "direction": r"gr[eo]w[ns]?|growth|r[io]sen?|f[ae]ll(?:en)?|(?:in|de)creas\w+|declin\w+|dropped|doubled"
    r"|halved|(?:up|down)(?: by| from)? \W{0,3}\d+|(?:\w+er|more|less) than(?! \W{0,3}\d)",
    "ranking": r"the most|least|fewest|best|worst|top|led|leads|(?:high|low|larg|bigg|small|fast|slow|cheap"
    r"|long|short|strong|weak|busi)est",
    "who may do what": r"(?:either|neither|both|each|any|only|every)\b[^.,;]{0,40}\b(?:may|can|must)"
    r"|(?:anyone|everyone|nobody) (?:may|can)|allowed|permitted|entitled|liable|responsible for",
}
_BLIND = re.compile(rf"\b(?:{'|'.join(_KINDS.values())})\b", re.IGNORECASE)
_CODE_SPAN = re.compile(r"`([^`]+)`")
_CODE_WORD = re.compile(r"-{0,2}[^\W\d][\w-]*")
_IDENTIFIER = re.compile(r"(?<![\w-])(?:--\w[\w-]*|[^\W_]+_\w+)")


def is_blind_spot(text: str, evidence: Evidence) -> bool:
    """Whether a sentence gives a direction, a ranking, a permission, or a name that the sources lack."""
    if _BLIND.search(text):
        return True
    names = {*_IDENTIFIER.findall(text), *_CODE_WORD.findall(" ".join(_CODE_SPAN.findall(text)))}
    return not all(_is_given(name, evidence) for name in names)


def _is_given(name: str, evidence: Evidence) -> bool:
    whole = re.compile(rf"{re.escape(name)}(?<!\w{re.escape(name)})(?![\w-])")
    return any(whole.search(passage.text) for passage in evidence.passages)
