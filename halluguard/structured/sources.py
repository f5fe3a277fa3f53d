"""Where a value may have come from: the passages, the user's words and the schema."""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from halluguard.detectors.exact import Facts, Finding
from halluguard.evidence.passages import Evidence, Passage, Turn
from halluguard.evidence.records import passage_snippets
from halluguard.evidence.tools import only_reads
from halluguard.report import Excerpt
from halluguard.structured.feedback import is_tool_error
from halluguard.structured.fields import Field
from halluguard.structured.schema import Schema
from halluguard.text.language import is_foreign
from halluguard.text.spelling import respelled
from halluguard.text.words import stems
from halluguard.values.compare import Values
from halluguard.values.references import find_references, squash
from halluguard.values.scan import Quantity, find_quantities

_SHORTEST_RECORD = 200  # characters; a shorter result may only repeat its arguments: "No order 123."
_BEFORE = r"(?:(?<![^\W_])|(?<=\\[nrt]))"  # a value may follow an escaped line break
_AFTER = r"(?![^\W_]|_\w|[-.]\d)"
_MOST_EXCERPTS = 3
_SHORT_REPLY = 120  # characters; a longer one spells out what it means by "both"
_MORE = re.compile(r"\b(?:both|the other|the rest|them all)\b", re.I)
_ASSENT = re.compile(
    r"\b(?:yes|yeah|yep|ok|okay|sure|confirm|go ahead|proceed|please do|(?:sounds|looks) good)\b", re.I
)
_CHOICE = re.compile(r"\b(?:a (?:bit|little)|slightly|\w+ever|any ?time|find|pick|choose|up to you)\b", re.I)
_DIGITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
_DICTATION = {
    r" (?:as in|for) [A-Z][a-z]+": "",
    **{rf"\b(?i:{word})\b": str(digit) for digit, word in [*enumerate(_DIGITS), (0, "oh")]},
    r"\bdouble (\w)\b": r"\1\1",
    r"(?<=\b\w), |, (?=\w\b)": " ",
    r"(?<=\d) (?=\d)": "",
    r" (?:slash|over) ": "/",
    r" dot ": ".",
    r" at (?=[\w-]+\.\w)": "@",
}
WORD = re.compile(r"\w+(?:[-/]\w+)*")

Role = Literal["user", "tool", "given"]  # "given" is a document, a system prompt or the schema
# An earlier answer is a passage only where it was verified, and then it retells a result.
_ROLES: dict[str, Role] = {"user": "user", "tool": "tool", "assistant": "tool"}


@dataclass(frozen=True, slots=True, eq=False)
class Source:
    role: Role
    text: str
    passage: int | None = None  # whose text this is
    arguments: Mapping[str, Any] = field(default_factory=dict)  # of the call that it answers
    failed: bool = False

    def echoes(self, value: str) -> bool:
        """Whether it may hold a value only because the model passed it in."""
        if not self.arguments or not (self.failed or len(self.text) < _SHORTEST_RECORD):
            return False
        passed = json.dumps(self.arguments, ensure_ascii=False, default=str)
        return re.search(rf"(?<![^\W_]){re.escape(value)}(?![^\W_])", passed, re.I) is not None


class Place(NamedTuple):
    source: Source
    start: int
    end: int


class Exchange(NamedTuple):
    """What the model last said, and the user's reply."""

    offer: str
    reply: str

    @property
    def accepted(self) -> str:
        return self.offer if _ASSENT.search(self.reply) else ""


class Line(NamedTuple):
    """A sentence, a row or a record of a source."""

    place: Place
    text: str  # with its values spelled out
    stems: Mapping[str, float]  # of the text and of the heading that it stands under


class Sources:
    """One check's sources. Identifiers are found in the raw text, and all else is indexed on first use."""

    def __init__(self, evidence: Evidence, tool: Schema | None = None, beside: Iterable[str] = ()) -> None:
        """For a call, the `tool`'s schema counts, and so do messages whose place a `context` has taken.

        `beside` are the arguments of the other actions in its turn.
        """
        self.evidence, self._beside, self._is_call = evidence, beside, tool is not None
        roles = {turn.passage: turn.role for turn in evidence.turns}
        self.all = [
            source
            for number, passage in enumerate(evidence.passages)
            for source in _of_passage(number, passage, roles.get(number, ""))
            if not is_tool_error(source.text)
        ]
        self.all += [Source("user", evidence.prompt)] if evidence.prompt.strip() else []
        self.all += _unlisted(evidence.turns, whole_chat=self._is_call)
        self.empty = not self.all
        self.all += [Source("given", tool.text)] if tool and tool.root else []

    def excerpts(self, places: Iterable[Place]) -> tuple[Excerpt, ...]:
        found = [
            Excerpt(s.passage, start, end, s.text[start:end], self.evidence.passages[s.passage].metadata)
            for s, start, end in dict.fromkeys(places)
            if s.passage is not None
        ]
        return tuple(found[:_MOST_EXCERPTS])

    def find_identifier(self, value: str) -> list[Place]:
        """Its first place in each source, whatever its case and its punctuation."""
        for number, pattern in enumerate(_spellings(value)):
            if number and squash(value)[-9:] not in self._squashed:  # spare the slow patterns
                break
            if places := [place for place in _search(pattern, self.all) if not place.source.echoes(value)]:
                return places
        return self._pieced(value)

    def has_key(self, key: str) -> bool:
        """Whether a tool's result gives something under these words."""
        return any(place.source.role == "tool" for place in self.places(self.find_phrase(key)))

    def has_another(self, identifier: str) -> bool:
        """Whether they hold an identifier of the same series."""
        return shape(identifier) in self._shapes

    def find_value(self, claim: Quantity) -> list[tuple[Place, Quantity]]:
        """Where a value stands by itself, in any form, and not as a part of a date or an identifier."""
        return [
            (self.lines[line].place, fact)
            for line, fact in self.values.matching(claim)
            if any(fact is whole or fact.kind == "money" for whole in self.values.quantities[line])
        ]

    @cached_property
    def user_words(self) -> str:
        return "\n".join(source.text for source in self.all if source.role == "user")

    @cached_property
    def are_foreign(self) -> bool:
        """Whether the user or a document may give a value in words that no rule reads."""
        return any(is_foreign(source.text) for source in self.all if source.role != "tool")

    @cached_property
    def user_values(self) -> list[Quantity]:
        return find_quantities(self.user_words, vague=True)

    @cached_property
    def exchanges(self) -> list[Exchange]:
        said, found = "", []
        for turn in self.evidence.turns:
            found += [Exchange(said, turn.text)] if turn.role == "user" else []
            said = turn.text if turn.role == "assistant" else said
        return found or [Exchange("", self.evidence.prompt)]

    @cached_property
    def deeds(self) -> str:
        """The arguments of the calls that changed something, or are about to in this turn."""
        results = (turn for turn in self.evidence.turns if turn.role == "tool" and not turn.failed)
        done = [turn.arguments for turn in results if not (only_reads(turn.tool) or is_tool_error(turn.text))]
        return " ".join([str(done), *self._beside])

    @property
    def asks_for_more(self) -> bool:
        """Whether the user's last message reaches beyond the records that it, or the offer, names."""
        reply = self.exchanges[-1].reply
        return len(reply) <= _SHORT_REPLY and _MORE.search(reply) is not None

    @property
    def leaves_choice(self) -> bool:
        """Whether it asks the model to settle on a value."""
        return _CHOICE.search(self.exchanges[-1].reply) is not None

    @cached_property
    def lines(self) -> list[Line]:
        return [
            Line(Place(source, part.start, part.end), part.text, stems(f"{part.label} {part.text}"))
            for source in self.all
            for part in passage_snippets(source.text)
        ]

    @cached_property
    def lines_with(self) -> Mapping[str, set[int]]:
        """By stem, the numbers of the lines that have it."""
        found = defaultdict(set)
        for number, line in enumerate(self.lines):
            for stem in line.stems:
                found[stem].add(number)
        return dict(found)

    def find_phrase(self, phrase: str) -> list[int]:
        """The lines that have all its words, or that have them together with the next line."""
        holders = [self.lines_with.get(stem, set()) for stem in stems(respelled(phrase))]
        if not holders:
            return []
        rarest = min(holders, key=len)
        within = set.intersection(*holders)
        across = (n for n in rarest if all({n - 1, n, n + 1} & held for held in holders))
        return [n for n in sorted(within or across) if not self.lines[n].place.source.echoes(phrase)]

    def lines_at(self, places: Iterable[Place]) -> list[int]:
        """The lines in which these places start."""
        starts = [(self.all.index(p.source), p.start) for p in places if self.lines]
        return [max(bisect_right(self.lines, start, key=self._start_of) - 1, 0) for start in starts]

    def findings(self, statement: str) -> list[Finding]:
        """What the exact checks find for each value in a text. Their passages are our lines."""
        return self._facts.check(statement)

    def findings_for(self, field: Field) -> list[Finding]:
        """Those for a field's value, which is read with the unit in its key."""
        statement = field.statement
        return [finding for finding in self.findings(statement) if finding.end > statement.find(": ")]

    @cached_property
    def quantities(self) -> list[Quantity]:
        return [quantity for source in self.all for quantity in find_quantities(source.text)]

    def places(self, lines: Iterable[int]) -> list[Place]:
        return [self.lines[number].place for number in lines]

    @cached_property
    def _squashed(self) -> str:
        return squash(" ".join(source.text for source in self.all))

    @cached_property
    def _shapes(self) -> set[str]:
        return set(map(shape, {word for source in self.all for word in WORD.findall(source.text)}))

    @cached_property
    def values(self) -> Values:
        """Those of the lines, where a number has its key."""
        return Values([line.text for line in self.lines])

    def _start_of(self, line: Line) -> tuple[int, int]:
        return self.all.index(line.place.source), line.place.start

    @cached_property
    def _facts(self) -> Facts:
        return Facts([line.text for line in self.lines], self.evidence.prompt)

    def _pieced(self, value: str) -> list[Place]:
        """Where an identifier is given in parts: by its number alone, as a site and a path, or dictated."""
        if url := re.fullmatch(r"(\w+://[^/]+)(/.+)", value):
            path = re.compile(rf"(?<![\w./-]){re.escape(url[2])}(?![/.-]?\w)")
            return self.find_identifier(url[1]) and list(_search(path, self.all))
        heard = (s for s, text in self._dictated.items() if any(p.search(text) for p in _spellings(value)))
        found = [Place(source, 0, len(source.text)) for source in heard]
        if parts := re.fullmatch(r"[^\d@/]{1,20}(\d{4,})", value):  # "order 1234567" for "W1234567"
            users = (source for source in self.all if source.role == "user")
            found += _search(re.compile(rf"(?<![\w.-]){parts[1]}{_AFTER}"), users)
        if re.fullmatch(r"[\da-f]{7,12}", value):  # the start of a hash
            found += _search(re.compile(rf"\b{value}[\da-f]{{20}}"), self.all)
        return found

    @cached_property
    def _dictated(self) -> dict[Source, str]:
        """The user's words, or a transcript, with "four four one" and "jo at example dot com" written out."""
        found = {s: s.text for s in self.all if s.role == "user" or not self._is_call}
        for spoken, written in _DICTATION.items():
            found = {source: re.sub(spoken, written, text) for source, text in found.items()}
        return found


def _search(pattern: re.Pattern[str], sources: Iterable[Source]) -> Iterator[Place]:
    return (Place(source, *match.span()) for source in sources if (match := pattern.search(source.text)))


def shape(identifier: str) -> str:
    """The same for identifiers of one series."""
    return re.sub(r"\d", "0", re.sub("[A-Z]", "A", re.sub("[a-z]+", "a", identifier)))


def _of_passage(number: int, passage: Passage, role: str) -> Iterator[Source]:
    about = passage.metadata
    if "tool" in about:
        arguments = about["arguments"] if isinstance(about.get("arguments"), Mapping) else {}
        yield Source("tool", passage.text, number, arguments, about.get("status") == "failed")
    elif not passage.blank:
        yield Source(_ROLES.get(role, "given"), passage.text, number)
        if about:
            yield Source("given", passage.about)


def _unlisted(turns: Iterable[Turn], *, whole_chat: bool) -> Iterator[Source]:
    """A user's message may have lines that are neither a document nor their own words: "Email: ..."."""
    for turn in (turn for turn in turns if not is_tool_error(turn.text)):
        if turn.role == "user" and turn.text.strip() != turn.words.strip():
            yield Source("user", turn.text)
        elif whole_chat and turn.role in ("system", "document", "tool") and turn.passage is None:
            yield Source(_ROLES.get(turn.role, "given"), turn.text, None, turn.arguments, turn.failed)


def _spellings(value: str) -> Iterator[re.Pattern[str]]:
    """Patterns for an identifier, the cheap one first. Each starts with a letter, which is quick to find."""
    kinds = [reference.kind for reference in find_references(value)]
    written = re.sub(r"^\w+://(?:www\.)?|/$", "", value) if kinds == ["url"] else value.lstrip("#+@")
    if not written:
        return
    head = re.escape(written[0])
    start = rf"{head}(?:(?<![^\W_]{head})|(?<=\\[nrt]{head})|(?<=\bv{head}))"
    is_page = kinds == ["url"] and "/" in written  # a site's front page follows from any of its pages
    yield re.compile(start + re.escape(written[1:]) + _AFTER + r"(?![/.-]\w)" * is_page, re.I)
    letters = squash(value)
    if kinds in (["url"], ["email"]) or not 1 < len(letters) <= 64:
        return
    gap = r"[ ().\-_/]{0,2}"
    yield re.compile(_BEFORE + gap.join(letters) + _AFTER, re.I)
    if value.startswith("+") and len(letters) > 9:  # a country code was put before a national number
        yield re.compile(gap.join(letters[-9:]) + _AFTER)
