"""Recognising what a model has said before: the echo that opens a continuation, and repeated facts."""

import re

from halluguard.text.sentence import Sentence
from halluguard.text.splitter import Piece, Splitter

_WORD = re.compile(r"[^\s*_`]+")
_PREAMBLE = re.compile(
    r"(?:sure|certainly|okay|of course)[.!]"
    r"|.{0,40}\b(?:continu(?:ing|ation)|rest of (?:the|my) answer)\b.{0,40}:",
    re.IGNORECASE,
)
_LEAST_WORDS = 4  # "Yes." and "In stock" may well be said twice
_SLACK = 3  # sentences by which an echo may be longer than all that was said

Key = tuple[bool, str]


def _key(sentence: Sentence) -> Key:
    return sentence.kind == "verbatim", " ".join(_WORD.findall(sentence.text.casefold()))


def _words(sentence: Sentence) -> set[str]:
    return set(re.findall(r"\w+(?:[.,'’]\w+)*", sentence.text.casefold()))


class Said:
    """The sentences of one answer so far."""

    def __init__(self) -> None:
        self.kept: list[Key] = []
        self.rejected: set[Key] = set()
        self._facts: list[tuple[str, Key, set[str]]] = []

    def keep(self, sentence: Sentence) -> None:
        self.kept.append(_key(sentence))
        self._facts.append((sentence.lead_in, self.kept[-1], _words(sentence)))

    def reject(self, sentence: Sentence) -> None:
        self.rejected.add(_key(sentence))

    def repeats(self, sentence: Sentence, *, reworded: bool) -> bool:
        """Whether a kept sentence under the same lead-in said this, word for word or, if asked, in effect."""
        key, words = _key(sentence), _words(sentence)
        return len(words) >= _LEAST_WORDS and any(
            lead_in == sentence.lead_in and (key == earlier or (reworded and words <= known))
            for lead_in, earlier, known in self._facts[-200:]
        )


class Echo:
    """Finds where the new text starts. A model that is asked to carry on often begins further back."""

    def __init__(self, said: Said) -> None:
        self.skipped = ""
        self.first: Piece | None = None  # the first new sentence, as read without what came before it
        self._said, self._kept = said, set(said.kept)
        self._splitter = Splitter()
        self._text = ""
        self._known: list[Piece] = []
        self._skip = 0  # how many of those are echo
        self._echoing = False

    def feed(self, text: str | None) -> str | None:
        """Take more text, or None at its end. Returns all that follows the echo, once that is known."""
        self._text += text or ""
        for piece in self._splitter.close() if text is None else self._splitter.feed(text):
            self._known.append(piece)
            if piece.sentence and not self._is_known(piece.sentence):
                return self._rest()
        return self._rest() if text is None else None

    def _is_known(self, sentence: Sentence) -> bool:
        said, key = self._said, _key(sentence)
        if len(self._known) > 2 * (len(said.kept) + len(said.rejected)) + _SLACK:
            return False
        if key in self._kept:
            # An earlier line on its own, such as "Pros:" under the next heading, is new text.
            self._echoing |= key in (said.kept[0], said.kept[-1])
            self._skip = len(self._known) if self._echoing else self._skip
        elif self._kept and self._skip == len(self._known) - 1 and _PREAMBLE.fullmatch(sentence.text):
            self._skip += 1
        else:
            return key in said.rejected
        return True

    def _rest(self) -> str:
        self.skipped = "".join(piece.source for piece in self._known[: self._skip])
        self.first = next((piece for piece in self._known[self._skip :] if piece.sentence), None)
        return self._text[len(self.skipped) :]
