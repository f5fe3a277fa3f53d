"""What a claim splitter returns."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Question:
    """A probe for one fact."""

    text: str
    lead: str = ""  # the words of the claim before its entity, which an answer completes
    expects: bool | None = None  # for a yes-or-no question, the answer that agrees with the claim


@dataclass(frozen=True, slots=True)
class Fact:
    """One (entity, claim) pair: `sentence.text[start:end] == entity`. Several may share a wording."""

    start: int
    end: int
    entity: str  # a name, number, role or thing; failing those, what is said of the subject
    wording: str  # the claim as a short standalone sentence
    questions: tuple[Question, ...] = ()  # best first
    topic: str = ""  # the name that the claim is about, where there is one
