"""One spelling for what can be typed in several ways, so that typography cannot change a verdict."""

import re
import unicodedata
from collections.abc import Iterator

from halluguard.text.latex import latex_edits

Edit = tuple[int, int, str]
"""`text[start:end]`, and how it is read."""

_SIGNS = dict.fromkeys("‘’‚ʼ", "'") | dict.fromkeys("“”„", '"') | dict.fromkeys("‐‑", "-")
_MEANINGFUL = "✓✔✅✗✘❌❎👍👎★☆☐☑☒♀♂♭♯"  # these can be the whole of a table's cell
_TYPOGRAPHY = re.compile(
    r"(?P<thousands>(?<![\d.,])\d{1,3}(?:[\xa0\u2009\u202f]\d{3}(?!\d))++)"
    r"|(?P<hidden>\x1b\[[\d;]{0,20}m"  # a terminal's colours, in the output of a tool
    r"|[\0\xad\u200b-\u200f\u2060\ufeff\ufe0e\ufe0f]|\d\ufe0f?\u20e3(?= ))"  # the last is a bullet
    r"|(?P<stars>(?:[★⭐]\ufe0f?){2,10}+☆*+)"
    rf"|(?P<emoji>(?![{_MEANINGFUL}])[\u2600-\u27bf\U0001f300-\U0001faff]\ufe0f?)"
    rf"|(?P<sign>[{''.join(_SIGNS)}])"
    r"|(?P<space>[\xa0\u2000-\u200a\u202f\u205f\u3000])"
    # Combining accents, units as one sign, ligatures, and full-width or mathematical letters and digits.
    r"|[^\W\d_][\u0300-\u036f]{1,8}|[℃℉\u3380-\u33df\ufb00-\ufb06\uff01-\uff5e\U0001d400-\U0001d7ff]"
)


def edits(text: str) -> Iterator[Edit]:
    """What to read differently, in order and without overlap."""
    done = 0
    for edit in sorted([*latex_edits(text), *_typography(text)]):
        if edit[0] >= done:
            yield edit
            done = edit[1]


def respelled(text: str) -> str:
    """The text with plain quotes and spaces, composed accents, and no emoji or LaTeX."""
    parts: list[str] = []
    done = 0
    for start, end, written in edits(text):
        parts += text[done:start], written
        done = end
    return "".join(parts) + text[done:]


def _typography(text: str) -> Iterator[Edit]:
    if text.isascii() and "\x1b" not in text and "\0" not in text:
        return
    for found in _TYPOGRAPHY.finditer(text):
        match found.lastgroup:
            case "thousands":
                written = ",".join(found[0].split())
            case "stars":
                written = f"{len(re.findall('[★⭐]', found[0]))} stars"
            case "hidden":
                written = ""
            case "emoji":  # it may stand between two words, or before a full stop
                written = " " if text[found.end() : found.end() + 1].isalnum() else ""
            case "sign":
                written = _SIGNS[found[0]]
            case "space":
                written = " "
            case _:
                written = unicodedata.normalize("NFKC", found[0])
        yield *found.span(), written
