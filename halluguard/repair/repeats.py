"""Recognising what a model has said before: the echo that opens a continuation, and repeated facts."""

import re
from collections import Counter, deque
from typing import NamedTuple

from halluguard.report import Verdict
from halluguard.text.pronouns import opens_with_pronoun
from halluguard.text.sentence import Sentence
from halluguard.text.smalltalk import makes_no_claim
from halluguard.text.split.splitter import Piece, Splitter
from halluguard.text.words import stems

_WORD = re.compile(r"[^\s*_`~]+")
_ASSENT = r"(?:sure(?: thing)?|certainly|ok(?:ay)?|of course|absolutely|alright|got it|understood)"
_FILL = r"[^:\d]{0,40}"
_PREAMBLE = re.compile(
    rf"{_ASSENT}(?:[.!]$|, here\b{_FILL}:)"
    rf"|(?:{_ASSENT}, )?(?:i['’]ll|i will|let me) (?:continue|carry on|pick up|resume)\b{_FILL}[.!:]"
    rf"|(?:{_ASSENT}, )?[(\[]?continu(?:ing|ed)(?: from where{_FILL}| (?:the|my) answer)?[)\].…:]+"
    rf"|{_FILL}\b(?:continuation|rest of (?:the|my) (?:answer|response|reply)|here(?: is|['’]s) the rest)"
    rf"\b{_FILL}:",
    re.IGNORECASE,
)
_LEAST_WORDS = 4  # "Yes." and "In stock" may well be said twice
_SLACK = 3  # sentences by which an echo may be longer than all that was said
_ANY_NUMBER = 99  # a continuation may open in the middle of a numbered list


class _Key(NamedTuple):
    verbatim: bool
    text: str

    @classmethod
    def of(cls, text: str, *, verbatim: bool = False) -> "_Key":
        return cls(verbatim, " ".join(_WORD.findall(text.casefold())))


def _key(sentence: Sentence) -> _Key:
    return _Key.of(sentence.text, verbatim=sentence.kind == "verbatim")


def _words(text: str) -> list[str]:
    return re.findall(r"\w+(?:[.,'’]\w+)*", text.casefold())


def shared(text: str, other: str) -> float:
    """How much of a text's content is in another, from 0 to 1."""
    wanted, held = stems(text), stems(other)
    return sum(weight for stem, weight in wanted.items() if stem in held) / (sum(wanted.values()) or 1)


def _is_within(words: list[str], earlier: list[str]) -> bool:
    """Whether they were all said, in this order but for a phrase moved from one end to the other.

    "A cup costs $1" is within "Tea costs $1 a cup". "From Rome to Paris" is not within "From Paris to Rome".
    """

    def in_order(turned: list[str]) -> bool:
        rest = iter(earlier)
        return all(word in rest for word in turned)

    return set(words) <= set(earlier) and any(in_order(words[at:] + words[:at]) for at in range(len(words)))


class SentenceHistory:
    """The sentences of one answer so far."""

    def __init__(self) -> None:
        self.kept: list[_Key] = []
        self.withheld: set[_Key] = set()
        self.instead: dict[str, str] = {}  # what the user got for a rejected sentence: a rewrite, or ""
        self._facts: deque[tuple[tuple[str, str], _Key, list[str]]] = deque(maxlen=200)
        self._subject = ""  # the latest sentence that does not open with a pronoun

    def keep(self, sentence: Sentence, verdict: Verdict | None) -> None:
        """Note a sentence that the answer goes on from."""
        self.kept.append(_key(sentence))
        if verdict is None or not (verdict.ok or verdict.action == "rewrite"):
            return
        text = verdict.shown
        self.instead.pop(sentence.text, None)
        if verdict.action == "rewrite":
            self.kept.append(_Key.of(text))
            self.reject(sentence, instead=text)
        self._facts.append((self._scope(sentence, text), self.kept[-1], _words(text)))
        self._subject = self._subject if opens_with_pronoun(text) else text

    def withhold(self, sentence: Sentence) -> None:
        self.withheld.add(_key(sentence))

    def reject(self, sentence: Sentence, instead: str = "") -> None:
        self.withhold(sentence)
        self.instead[sentence.text] = instead

    def repeats(self, sentence: Sentence, verdict: Verdict, *, reworded: bool) -> bool:
        """Whether a kept sentence said the same of the same thing, word for word or, if asked, in effect."""
        text = verdict.shown
        scope, key, words = self._scope(sentence, text), _Key.of(text), _words(text)
        return (len(set(words)) >= _LEAST_WORDS or verdict.action == "rewrite") and any(
            about == scope and (key == earlier or (reworded and _is_within(words, known)))
            for about, earlier, known in self._facts
        )

    def _scope(self, sentence: Sentence, text: str) -> tuple[str, str]:
        """What a sentence is about. "It ships free" says something new of each product."""
        return sentence.lead_in, self._subject if opens_with_pronoun(text) else ""


class Echo:
    """Finds where the new text starts. A model that is asked to carry on often begins further back."""

    def __init__(self, history: SentenceHistory) -> None:
        self.skipped = ""
        self.first: Piece | None = None  # the first new sentence, as read without what came before it
        self.retold = False  # the model has written a withheld sentence again, and may refer to it
        self._history = history
        self._not_yet_echoed = Counter(history.kept)  # a line that was said once is an echo only once
        self._echoed: list[_Key] = []
        self._sentences_left = 2 * (len(history.kept) + len(history.withheld)) + _SLACK
        self._splitter = Splitter(highest_number=_ANY_NUMBER)
        self._texts: list[str] = []
        self._pieces: list[Piece] = []
        self._skip = 0  # characters
        self._echoing = False

    def feed(self, text: str | None) -> str | None:
        """Take more text, or None at its end. Returns all that follows the echo, once that is known."""
        self._texts.append(text or "")
        for piece in self._splitter.close() if text is None else self._splitter.feed(text):
            self._pieces.append(piece)
            if piece.sentence and not self._reads_on(piece, piece.sentence):
                return self._rest()
        return self._rest() if text is None else None

    def _reads_on(self, piece: Piece, sentence: Sentence) -> bool:
        """Whether the echo may go on past this sentence. Whatever lies before an echo goes with it."""
        kept, key = self._history.kept, _key(sentence)
        opens = bool(kept) and not self._echoed
        # A reasoning model first thinks about having been asked for more.
        if opens and sentence.block == "reasoning" and not kept[-1].verbatim:
            self._skip = sentence.end
            return True
        self._sentences_left -= 1
        if self._sentences_left < 0:
            return False
        self.retold |= key in self._history.withheld
        if opens and not self._not_yet_echoed[key] and sentence.kind == "prose":
            text = sentence.text
            if preamble := _PREAMBLE.match(text):
                self._skip, text = sentence.start + preamble.end(), text[preamble.end() :].lstrip()
            if not text or (makes_no_claim(sentence, "") and not text.rstrip("*_").endswith(":")):
                return True
            key = self._ending_in(text) or key
        if not self._not_yet_echoed[key]:
            return key in self._history.withheld
        self._note_echo(key)
        if self._echoing:
            self._skip = sentence.end + len(piece.underline)
        return True

    def _ending_in(self, text: str) -> _Key | None:
        """The kept sentence that these are the last words of, or all of."""
        end = _Key.of(text.lstrip(".… ")).text
        end = f" {end}" if text[0].isupper() else end
        found = (
            key for key in reversed(self._history.kept) if f" {key.text}".endswith(end) and not key.verbatim
        )
        return next(found, None) if end.strip() else None

    def _note_echo(self, key: _Key) -> None:
        """An earlier line on its own, such as "Pros:" under the next heading or a fence, is new text."""
        kept = self._history.kept
        self._not_yet_echoed[key] -= 1
        self._echoed.append(key)
        starts_over = self._echoed == kept[: 1 + key.verbatim] or (key == kept[0] and not key.verbatim)
        self._echoing |= starts_over or (key == kept[-1] and bool(key.text))
        if key == kept[-1] and not self._not_yet_echoed[key]:
            self._not_yet_echoed.clear()

    def _rest(self) -> str:
        text = "".join(self._texts)
        self.skipped, rest = text[: self._skip], text[self._skip :]
        self.first = next((p for p in self._pieces if p.sentence and p.sentence.end > self._skip), None)
        # The line break after a preamble says nothing of where the answer's next line goes.
        return rest.lstrip("\r\n") if self.skipped and not self._echoing else rest
