"""Reading the blocks that are not cut into sentences: code, reasoning, tool calls and JSON.

A block is read to its end before anything is said of it, so a marker that is never closed hides nothing.
Each reader moves the cursor, and returns the text that it took and what that is, or None if it is no block.
"""

import json
import re
from dataclasses import dataclass
from textwrap import dedent

from halluguard.text.sentence import Block
from halluguard.text.split import code
from halluguard.text.split.cursor import LINE_END, NOT_BLANK, Cursor, Waiting, wait

Found = tuple[str, Block | None]

REASONING_TAGS = ("<think>", "<thinking>", "<reasoning>")
CALL_TAGS = ("<tool_call>", "<execute>")  # the last holds the code of a CodeAct agent

_FENCE = re.compile(
    r"(?P<sign>`{3,}+|~{3,}+)[ \t]*+(?:(?P<label>[A-Za-z][\w+#-]*+)(?:[.:/]\S*\w)?"
    r"(?: +(?:\w+=(?:\"[^\"]*\"|\S+)|\{[\d, -]*\}|[\w/-]+\.\w+))*)?\s*"
)
_XML_CALL = re.compile(r"<function=.*</function>|[\w.-]+\s*<arg_key>.*</arg_value>", re.DOTALL)
_TAG_START = re.compile("<")
_NOT_WHITE = re.compile(r"\S")
_STRING_SIGN = re.compile(r'["\\\r\n]')
_LITERAL_END = re.compile(r"[^\w.+-]")
_LITERAL = re.compile(r"true|false|null|-?\d[\d.eE+-]*")
_STRIDE = 2000  # characters to take at a time


@dataclass(frozen=True, slots=True)
class Fence:
    """A line of backticks or tildes, with at most a label."""

    line: str
    sign: str
    label: str

    @classmethod
    def of(cls, line: str) -> "Fence | None":
        found = _FENCE.fullmatch(line)
        label = (found and found["label"]) or ""
        # In "```Paris", the word is the answer.
        is_label = (
            not label or label.islower() or label.lower() in ("json", "html") or code.is_language(label)
        )
        return cls(line.rstrip(), found["sign"], label.lower()) if found and is_label else None

    @classmethod
    def at(cls, cursor: Cursor) -> "Fence | None":
        if not (cursor.has("```") or cursor.has("~~~")):
            return None
        end = cursor.find(LINE_END)
        return cls.of(cursor.peek(0, end)) if cursor.at_line_end(end) else None

    def closes(self, opener: "Fence") -> bool:
        return not self.label and self.sign.startswith(opener.sign)


def fenced(cursor: Cursor, opener: Fence, column: int, quotes: int) -> Waiting[Found]:
    """Read up to the next fence like this one, which stands at `column` inside so many block quotes."""
    taken = [(yield from _line(cursor))]
    body: list[str] = []
    while (yield from wait(cursor.char)):
        taken.append(cursor.take((yield from wait(cursor.line_break))))
        taken.append(line := (yield from _line(cursor)))
        content = line.lstrip(" \t>" if quotes else " \t")
        fence = Fence.of(content) if len(line) - len(content) < column + 4 else None
        if fence and fence.sign.startswith(opener.sign):
            text, labelled = "\n".join(body), code.is_language(opener.label)
            is_code = code.is_code(text, labelled=labelled) or code.is_notation(
                body_of("".join(taken)), opener.label
            )
            return "".join(taken), "code" if is_code and fence.closes(opener) and not _is_json(text) else None
        body.append(content)
    return "".join(taken), None


def body_of(block: str) -> str:
    """What stands between two fences, less the indentation of any list that it is in."""
    return dedent("\n".join(block.splitlines()[1:-1]))


def tag_at(cursor: Cursor, tags: tuple[str, ...]) -> str:
    """The one of these tags that comes next, or ""."""
    return next((tag for tag in tags if cursor.has(tag)), "")


def tagged(cursor: Cursor, tag: str) -> Waiting[Found]:
    """Read up to the tag that closes this one, or to another of the same that opens."""
    closer, taken = f"</{tag[1:]}", [cursor.take(len(tag))]
    while not (found := (yield from wait(tag_at, cursor, (closer, tag)))) and cursor.char():
        taken.append(cursor.take((yield from wait(cursor.find, _TAG_START, 1, _STRIDE))))
    if found != closer:
        return "".join(taken), None
    body = "".join(taken[1:]).strip()
    text = "".join(taken) + cursor.take(len(closer))
    if tag in REASONING_TAGS:
        return text, "reasoning"
    is_call = _is_json(body) or _XML_CALL.fullmatch(body) or code.is_code(body, labelled=tag == "<execute>")
    return text, "tool_call" if is_call else None


def starts_object(cursor: Cursor, start: int) -> bool:
    """Whether what comes at `start` opens like a JSON object, or a list of them."""
    for sign in '[{"' if cursor.char(start) == "[" else '{"':
        start = cursor.find(_NOT_WHITE, start)
        if cursor.char(start) != sign:
            return False
        start += 1
    return True


def json_value(cursor: Cursor, *, opens_answer: bool) -> Waiting[Found]:
    """Read the object or list that opens here, as far as it is JSON."""
    taken, depth, in_string = [cursor.take(1)], 1, False
    while depth and (length := (yield from wait(_token, cursor, in_string))):
        taken.append(token := cursor.take(length))
        in_string ^= token == '"'
        if not in_string:
            depth += (token in ("{", "[")) - (token in ("}", "]"))
    text = "".join(taken)
    # "[1]" is a citation, unless the answer has nothing else on its first line.
    stands_alone = opens_answer and (yield from wait(cursor.at_line_end))
    return text, "json" if ('"' in text or stands_alone) and _is_json(text) else None


def _token(cursor: Cursor, in_string: bool) -> int:
    """The length of the next token of JSON, or of a part of a string; 0 where the text stops being JSON."""
    char = cursor.char()
    if not char or char == '"':
        return len(char)
    if in_string:
        return len(cursor.peek(0, 2)) if char == "\\" else cursor.find(_STRING_SIGN, 0, _STRIDE)
    if char in "{}[],:\r\n":
        return 1
    if char in " \t":
        return cursor.find(NOT_BLANK)
    end = cursor.find(_LITERAL_END)
    return end if _LITERAL.fullmatch(cursor.peek(0, end)) else 0


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _line(cursor: Cursor) -> Waiting[str]:
    taken = []
    while length := (yield from wait(cursor.find, LINE_END, 0, _STRIDE)):
        taken.append(cursor.take(length))
    return "".join(taken)
