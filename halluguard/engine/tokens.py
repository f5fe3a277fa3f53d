"""Matching a generator's tokens to the sentences that they spell."""

from collections import deque
from dataclasses import replace

from halluguard.models.generators.base import Chunk
from halluguard.text.sentence import Token
from halluguard.text.split.splitter import Piece


class Tokens:
    """Positions count visible characters, since the white space at a restart is ours and not the model's."""

    def __init__(self) -> None:
        self._queue: deque[tuple[int, int, Token]] = deque()
        self._added = self._taken = 0

    def add(self, chunk: Chunk) -> None:
        # A token that holds part of a character has no true length, so each chunk starts afresh.
        position, self._added = self._added, self._added + _visible(chunk.text)
        for token in chunk.tokens:
            start, position = position, min(position + _visible(token.text), self._added)
            self._queue.append((start, position, token))

    def take(self, text: str) -> tuple[Token, ...]:
        """The tokens of the text that comes next. One that runs on belongs to what follows as well."""
        self._taken += _visible(text)
        found = []
        while self._queue and self._queue[0][0] < self._taken:
            found.append(self._queue[0][2])
            if self._queue[0][1] > self._taken:
                break
            self._queue.popleft()
        return tuple(found)

    def attach(self, piece: Piece) -> Piece:
        """The next piece, with its sentence's tokens."""
        self.take(piece.opening)
        tokens = self.take(piece.sentence.text if piece.sentence else "")
        self.take(piece.underline)
        return replace(piece, sentence=replace(piece.sentence, tokens=tokens)) if piece.sentence else piece


def _visible(text: str) -> int:
    return sum(map(len, text.split()))
