"""What a reader of an HTML page does not see supports nothing, and its entities are read as characters."""

import html
import re

_HIDDEN = re.compile(
    r"""(?P<code>^```.*?^```|`[^`\n]+`)
      | <!--(?:(?!<!--).)*?-->
      | <(?P<tag>script|style|template|noscript)\b(?:(?!<(?P=tag)\b).)*?</(?P=tag)\s*>""",
    re.I | re.M | re.S | re.X,
)
_WORD_WITH_ENTITY = re.compile(r"(?<![^\s<>])[^\s<>&]*+&[^\s<>]*+")
_ENTITY = re.compile(r"&(?!lt;|gt;)(?:[A-Za-z]\w{1,30}|#\d{1,7}|#[xX][\da-fA-F]{1,6});")
_JSON = re.compile(r'\s*(?:\{|\[\s*[{"\[])')


def visible_text(text: str) -> str:
    """The text at its own length, so that an excerpt's offsets still point into what the caller passed."""
    if "<" in text:
        text = _HIDDEN.sub(lambda found: found["code"] or " " * len(found[0]), text)
    return _WORD_WITH_ENTITY.sub(_decoded, text) if "&" in text and not _JSON.match(text) else text


def _decoded(word: re.Match[str]) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), word[0]).ljust(len(word[0]))
