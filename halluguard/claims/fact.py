"""What a claim splitter returns."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Question:
    """A probe for one fact."""

    text: str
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
    fragment: bool = False  # a title or a bare answer such as "Paris.", which alone is neither true nor false


def whole_words(entity: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(entity)}(?!\w)", re.IGNORECASE)


def mentions(text: str, entity: str) -> bool:
    return whole_words(entity).search(text) is not None


def blanked(wording: str, entity: str) -> Question:
    """The question of last resort: the claim with a gap wherever its entity stood."""
    return Question(f"Fill in the blank: {whole_words(entity).sub('___', wording)}")


def acquaintance(name: str) -> Question:
    """Asks whether the model knows the name at all."""
    return Question(f"Have you heard of {name}?", expects=True)
