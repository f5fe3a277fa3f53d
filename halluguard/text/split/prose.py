"""Reading one sentence of running text, with the inline Markdown that is open around it."""

import re
from dataclasses import dataclass

from halluguard.text.split import blocks, boundaries, markdown
from halluguard.text.split.boundaries import STOPS, WIDE_STOPS
from halluguard.text.split.cursor import NOT_BLANK, Cursor

# The lengths past which text with no full stop is cut.
CUT_AT_CLAUSE, CUT_AT_SPACE, CUT_ANYWHERE = 500, 700, 1000
_LONG_ASIDE = 300  # up to here, a stop inside quotes or parentheses does not end the sentence
_MAX_NESTING = 12

_PAIRS = {"(": ")", "[": "]", "“": "”", "«": "»", "„": "“", "「": "」", "『": "』", "（": "）"}
_EMOJI = "\u2600-\u27bf\u2b50\ufe0f\u200d\U0001f1e6-\U0001faff"
_IS_EMOJI, _NOT_EMOJI = re.compile(f"[{_EMOJI}]"), re.compile(f"[^{_EMOJI}]")
_SPECIAL = re.compile(rf"[\s{STOPS}{WIDE_STOPS}*_~`\\<|\"“”„«»'’()\[\]（）【「」『』{_EMOJI}]")
_UNSPACED = "\u2e80"  # from here on, scripts put no spaces between words
_TAG_END = re.compile(r"[<>\r\n]")
_ENDS_ELEMENT = re.compile(r"(?:</(?:p|li|tr|div|h[1-6])>|<br ?/?>)(?:</\w+>)*$")
_LAST_WORD = re.compile(r"(?:[\w.!?…°\u0900-\u0963]|['’](?=\w))*")  # matched against the text reversed


@dataclass(frozen=True, slots=True)
class Span:
    """Emphasis, a quotation or a bracket that has been opened."""

    opener: str
    closer: str


class ProseReader:
    """Takes one sentence from a cursor. After `Incomplete`, call `read` again: it resumes where it was."""

    def __init__(self, cursor: Cursor, spans: tuple[Span, ...], *, first: bool, may_wrap: bool) -> None:
        self.text = ""
        self.spans = list(spans)
        self.cut = False  # it was too long, and the rest follows as another piece
        self.is_header = False  # it is the header of a table that has no outer pipes
        self._cursor = cursor
        self._may_be_header = first
        self._may_wrap = may_wrap
        self._stop = ""  # the last word with its stop, while only closing marks have followed it

    @property
    def stopped(self) -> bool:
        """Whether it ends with a full stop or the like."""
        return bool(self._stop)

    def read(self) -> None:
        # Each step looks ahead first and changes state last, so that it can be tried again.
        while (char := self._cursor.char()) and not self.is_header:
            if char.isspace():
                if self._cursor.offset in self._cursor.seams or not self._take_space():
                    return
            elif len(self.text) >= CUT_ANYWHERE:
                self.cut = True
                return
            elif self._ends_without_space(char):
                return
            elif _SPECIAL.match(char):
                self._take_sign(char)
            else:
                self._take(self._cursor.find(_SPECIAL, 1, CUT_ANYWHERE - len(self.text) - 1))
                self._stop = self._stop if char in "¹²³⁴⁵⁶⁷⁸⁹" else ""

    def _take(self, count: int) -> None:
        self.text += self._cursor.take(count)

    def _ends_without_space(self, char: str) -> bool:
        cursor, opens_tag = self._cursor, char == "<" and self._cursor.char(1) != "/"
        if self.text.endswith(">") and (opens_tag or char.isalnum()):
            in_cell = self.text.count("<td") > self.text.count("</td")
            if not in_cell and _ENDS_ELEMENT.search(self.text[-40:]):
                return True
        if not self._stop or self._is_enclosed() or boundaries.citation(cursor, 0):
            return False
        if opens_tag:
            return not any(cursor.has(tag) for tag in ("<br", "<td", "<a "))
        if self._stop[-1] in WIDE_STOPS or (self._stop[-1] in "!?" and char >= _UNSPACED and char.isalpha()):
            is_open = any(span.closer == char for span in self.spans)
            quoted = self.text[-1] in "」』" and char in "とっ"  # 「はい。」と言った
            return not (is_open or quoted) and (char.isalnum() or char in "*#$¥￥“「『（(《")
        return char.isupper() and self.text[-1] in "]】"

    def _take_space(self) -> bool:
        """Take the white space at the cursor if the sentence carries on after it."""
        cursor = self._cursor
        end = cursor.find(NOT_BLANK)
        if cursor.char(end) in ("\r", "\n") and self._may_wrap and not self._stop:
            end = boundaries.wraps(self.text, cursor, end)
        if not cursor.char(end).strip():
            return False
        if self.text.endswith(">") and len(self.text) < CUT_AT_SPACE and cursor.has("</", end):
            self._take(end)  # closing tags stay with the text that they close
            return True
        if self.text.endswith(("</p>", "</li>", "</tr>", "</ul>", "</ol>", "</table>")):
            return False
        if self.text.rstrip("*_").endswith(":") and not self.spans and blocks.starts_object(cursor, end):
            return False
        if self._stop and cursor.char(end) == "»":  # French sets it off with a space
            self._take(end)
            return True
        if self._stop and not self._is_enclosed():
            has_emoji = (after := cursor.find(_NOT_EMOJI, end, 20)) > end and len(self.text) < CUT_AT_SPACE
            # A smile ends the sentence before it. A tick or a warning sign may open the next.
            if has_emoji and (cursor.char(end) > "\uffff" or cursor.at_line_end(after)):
                self._take(after)
                return True
            cited = boundaries.citation(cursor, end)
            if cited and len(self.text) < CUT_AT_SPACE:
                if boundaries.continues_in_lower_case(cursor, cited):  # "[2] says ...", or "et al. [2] say"
                    if boundaries.ends_sentence(self.text, self._stop, cursor, end):
                        return False
                    self._stop = ""
                self._take(cited)
                return True
            if boundaries.ends_sentence(self.text, self._stop, cursor, end):
                return False
        if len(self.text) >= (CUT_AT_CLAUSE if self.text[-1] in ",;" else CUT_AT_SPACE):
            self.cut = True
            return False
        self._take(end)
        self._stop = ""
        return True

    def _is_enclosed(self) -> bool:
        """Code and link text stay whole. So do short quotations, which need their speaker, and asides."""
        held = "`[" if len(self.text) > _LONG_ASIDE else '`[("“«„「『（'
        return any(span.opener[0] in held for span in self.spans)

    def _take_sign(self, char: str) -> None:
        cursor, length = self._cursor, 1
        in_code = bool(self.spans) and self.spans[-1].opener[0] == "`"
        if char == "`":
            length = cursor.run()
            sign = "`" * length
            if not self._close(sign) and not in_code:
                self._open(sign, sign)
        elif in_code:
            pass
        elif char in STOPS or char in WIDE_STOPS:
            last_word = _LAST_WORD.match(self.text[:-25:-1])
            self._stop = (last_word[0][::-1] if last_word else "") + char
        elif self._stop and (cited := boundaries.citation(cursor, 0)):
            length = cited
        elif _IS_EMOJI.match(char):
            if not self._stop and self.text.count(" ") >= 3 and self.text.rstrip()[-1].isalnum():
                self._stop = char
        elif char == "\\":
            length += cursor.char(1) in tuple('*_`[]()"|\\')
        elif char in "*_~":
            length = self._emphasis(char)
        elif char == "<":
            length = self._tag()
        elif char == "|" and self._may_be_header:
            rest = markdown.rest_of_line(cursor)
            self.is_header = bool(rest and markdown.underline(cursor, rest, table=True))
            self._may_be_header = False
            length = rest if self.is_header else 1
        elif self._close(char):
            pass
        elif char in _PAIRS:
            self._open(char, _PAIRS[char])
            self._stop = ""
        elif char == '"' and self._may_open(1):
            self._open(char, char)
        self._take(length)

    def _emphasis(self, char: str) -> int:
        length = self._cursor.run()
        may_open = self._may_open(length)
        inside_word = char == "_" and self._cursor.char(length).isalnum()
        may_close = bool(self.text[-1:].strip()) and not inside_word
        if char != "~" or length == 2:
            closed = sum(may_close and self._close(char) for _ in range(length))
            for _ in range(length if may_open and not closed else 0):
                self._open(char, char)
        return length

    def _tag(self) -> int:
        if not (self._cursor.char(1).isalpha() or self._cursor.char(1) == "/"):
            return 1
        tag = markdown.TAG.fullmatch(self._cursor.peek(0, self._cursor.find(_TAG_END, 1) + 1))
        return tag.end() if tag else 1

    def _may_open(self, length: int) -> bool:
        in_word = self.text[-1:].isalnum() and self.text[-1] < _UNSPACED
        return not in_word and not self._stop and bool(self._cursor.char(length).strip())

    def _open(self, opener: str, closer: str) -> None:
        if len(self.spans) < _MAX_NESTING:
            self.spans.append(Span(opener, closer))

    def _close(self, closer: str) -> bool:
        for depth in reversed(range(len(self.spans))):
            if self.spans[depth].closer == closer:
                del self.spans[depth:]
                return True
        return False
