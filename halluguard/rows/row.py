"""One answer of a file, or what is wrong with it."""

from dataclasses import dataclass, replace
from typing import Any

from halluguard.errors import InputError
from halluguard.evidence.passages import Evidence, Passage, Turn
from halluguard.hooks import Call

Span = tuple[int, int]


@dataclass(frozen=True, slots=True)
class LabelledSentence:
    """A sentence as the data's publisher split and labelled it."""

    text: str
    label: int  # 1 is a hallucination
    severity: str = ""  # in WikiBio: "accurate", "minor_inaccurate" or "major_inaccurate"


@dataclass(frozen=True, slots=True)
class Row:
    """One answer, what it was written from, and whatever is known about its faults."""

    response: str
    context: tuple[Passage, ...] = ()
    prompt: str = ""
    id: str | int = ""  # `where`, if the row names none
    group: str = ""  # the source document; by default, rows with equal context share a group
    task: str = ""
    dataset: str = ""
    label: int | None = None  # 1 if the answer holds a hallucination; follows from `spans` if not given
    spans: tuple[Span, ...] | None = None  # the hallucinations; follow from `sentences` if not given
    sentences: tuple[LabelledSentence, ...] | None = None
    paraphrases: tuple[str, ...] = ()  # other wordings of `response`
    kind: str = ""  # with the next two, a user case
    must_flag: tuple[str, ...] = ()
    must_keep: tuple[str, ...] = ()
    where: str = ""  # "file:line", or "file:row 3"; then "#2" for a chat's second answer
    turns: tuple[Turn, ...] = ()  # with the next four, what a chat tells of the answer
    skipped: tuple[str, ...] = ()
    calls_tool: bool = False
    calls: tuple[Call, ...] = ()  # that are to be checked
    tools: tuple[Any, ...] = ()  # the descriptions of the tools that they call

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.context, self.prompt, self.turns, self.skipped)

    def with_documents(self, documents: tuple[Passage, ...]) -> "Row":
        """The row with more evidence, which comes before its own."""
        turns = tuple(
            turn if turn.passage is None else replace(turn, passage=turn.passage + len(documents))
            for turn in self.turns
        )
        return replace(self, context=documents + self.context, turns=turns)

    def is_bad(self, start: int, end: int) -> bool | None:
        """Whether `response[start:end]` overlaps a labelled span. None where no spans are labelled."""
        if self.spans is None:
            return None
        return any(max(start, low) < min(end, high) for low, high in self.spans)


class RowError(InputError):
    """A row that cannot be used. It is yielded, not raised, so that one bad row does not lose the others."""

    def __init__(self, where: str, problem: str, id: str | int | None = None) -> None:
        super().__init__(where, problem, id)
        self.where, self.problem, self.id = where, problem, where if id is None else id

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}"


Record = tuple[str, object] | RowError
"""Where a row is and its decoded fields, or why it could not be decoded."""
