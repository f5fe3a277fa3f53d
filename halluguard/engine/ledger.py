"""The one owner of an answer's verdicts. Others ask it to settle what becomes of a sentence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from halluguard.engine.events import Settled
from halluguard.report import Cause, Verdict
from halluguard.text.split.splitter import Piece

_REASONS: dict[Cause | None, str] = {
    "orphaned": "It refers to a sentence that was withheld.",
    "emptied": "Nothing that it introduces was shown.",
    "repeated": "It repeats what was already said.",
    "padding": "The model was asked to replace a rejected ending, and went on to something else.",
    "withdrawn": "It was written after a rejected sentence, and the model was sent back.",
    "blocked": "Another sentence did not pass, and the answer is shown whole or not at all.",
    "unfinished": "The answer stopped before it could be shown.",
}


@dataclass(slots=True, eq=False)
class Entry:
    """A piece of the answer, where it stands in all that the model wrote, and its sentence's verdict."""

    piece: Piece
    span: tuple[int, int]
    verdict: Verdict | None
    fields: tuple[Verdict, ...] = ()  # of a JSON value; they are reported in place of its own verdict
    settled: bool = False

    @property
    def reported(self) -> tuple[Verdict, ...]:
        """One that is still open has not been shown, so it counts as withheld."""
        verdicts = self.fields or ((self.verdict,) if self.verdict else ())
        return verdicts if self.settled else tuple(dropped(verdict, "unfinished") for verdict in verdicts)


class Ledger:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.announced: list[Verdict] = []  # the settled verdicts, up to the first that is still open
        self._next = 0  # the first entry that has not been announced

    @property
    def answer(self) -> str:
        return "".join(entry.piece.source for entry in self.entries)

    def add(self, piece: Piece, verdict: Verdict | None, fields: tuple[Verdict, ...] = ()) -> Entry:
        start = self.entries[-1].span[1] if self.entries else 0
        self.entries.append(Entry(piece, (start, start + len(piece.source)), verdict, fields))
        return self.entries[-1]

    def keep(self, entry: Entry) -> None:
        """Settle that a piece is shown, as it was written or as it was rewritten."""
        entry.settled = True

    def drop(self, entry: Entry, cause: Cause | None = None) -> None:
        """Settle that a piece is withheld. `cause` is for a sentence that could otherwise be shown."""
        if entry.verdict and not entry.settled:
            entry.verdict = dropped(entry.verdict, cause)
            shared = entry.verdict.cause if entry.verdict.ok else "blocked"
            entry.fields = tuple(dropped(field, shared) for field in entry.fields)
        entry.settled = True

    def announce(self) -> Iterator[Settled]:
        """The verdicts that have become final since the last call, in order."""
        while self._next < len(self.entries) and (entry := self.entries[self._next]).settled:
            self._next += 1
            for verdict in entry.reported:
                self.announced.append(verdict)
                yield Settled(verdict)

    def verdicts(self) -> tuple[Verdict, ...]:
        return tuple(verdict for entry in self.entries for verdict in entry.reported)


def passes(verdict: Verdict) -> bool:
    """Whether the sentence, or its rewrite, may be shown."""
    return verdict.action == "rewrite" or (verdict.ok and verdict.action == "keep")


def dropped(verdict: Verdict, cause: Cause | None) -> Verdict:
    """The verdict on a withheld sentence. One that had failed already keeps its own cause."""
    if not passes(verdict):
        return replace(verdict, action="drop")
    return replace(verdict, action="drop", cause=cause, reason=_REASONS.get(cause, _REASONS["orphaned"]))
