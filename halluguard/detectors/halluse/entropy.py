"""From the answers to one question to a risk: cluster them by meaning, and take the clusters' entropy."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

from halluguard.claims.fact import Question, acquaintance
from halluguard.models.nli import Relation
from halluguard.text.reading import plain

UNSURE = 0.6  # the risk of a claim that the model knows nothing about; one that it contradicts has 1

_LONGEST = 300  # characters of an answer, should a generator ignore `max_tokens`
_WORD = re.compile(r"\d++(?:[.,]\d++)*+|[^\W\d_]++")
_REASONING = re.compile(r"\A\s*<(think|thinking|reasoning)>.*?(?:</\1>|\Z)", re.DOTALL)
_DENIAL = re.compile(r"\b(?:not|never|no)\b|n't\b", re.IGNORECASE)
_UNSURE = re.compile(
    r"\b(?:(?:do not|don't|cannot|can't|unable to) (?:know|say|tell|answer|find|determine|provide|have)"
    r"|not (?:sure|known|certain|aware|familiar|enough|mentioned|stated|specified|provided|available)"
    r"|no (?:\w+ )?(?:idea|information|mention|record)|(?:does|do)(?: not|n't) (?:mention|specify|state)"
    r"|unsure|haven't heard|i(?:'m| am) an (?:ai|artificial))\b"
    r"|^\W*(?:unknown|unclear|uncertain|maybe|possibly|perhaps|sometimes|it depends|n/a)\b",
    re.IGNORECASE,
)
_YES, _NO, _DO_NOT_KNOW = "yes", "no", "?"

Relations = Mapping[tuple[str, str], Relation]


class Unreadable(Exception):
    """A reply that is empty, or neither yes nor no where it must be."""


@dataclass(frozen=True, slots=True)
class Doubt:
    risk: float
    reason: str


def words(text: str) -> frozenset[str]:
    """What two texts must share to be the same answer: not their case, accents, order or punctuation."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", text.casefold()) if not unicodedata.combining(c)
    )
    return frozenset(word.replace(",", "") for word in _WORD.findall(letters)) - {"a", "an", "the"}


def entropy(sizes: Sequence[int]) -> float:
    """In nats, of clusters of these sizes."""
    return -sum(size / sum(sizes) * math.log(size / sum(sizes)) for size in sizes)


def read_answer(reply: str, question: Question) -> str:
    """The answer in a reply: its text, or yes, no or "?"."""
    text = plain(_REASONING.sub("", reply))[:_LONGEST]
    if _UNSURE.search(text):
        return _DO_NOT_KNOW
    first = match[0].lower() if (match := _WORD.search(text)) else ""
    if not first or (question.expects is not None and first not in (_YES, _NO)):
        raise Unreadable
    return text if question.expects is None else first


def strangeness(name: str, replies: Sequence[str]) -> float:
    """0 if the model always says that it has heard of a name, and 1 if it denies it half the time or more."""
    denials = sum(read_answer(reply, acquaintance(name)) != _YES for reply in replies) / len(replies)
    return min(2 * denials, 1)


def familiarity(name: str, strange: float) -> Doubt:
    """Catches invented names: a model may guess facts about one consistently, yet deny knowing it."""
    return Doubt(UNSURE * strange, f'the model does not know "{name}"')


class Tally:
    """The answers to one question, beside the one that the claim gives."""

    def __init__(self, question: Question, entity: str, replies: Sequence[str]) -> None:
        self._question = question
        self._expected = plain(entity) if question.expects is None else _YES if question.expects else _NO
        self._answers = [read_answer(reply, question) for reply in replies]
        groups: dict[frozenset[str], list[str]] = {}
        for answer in self._answers:
            meaning = self._expected if self._names_entity(answer) else answer
            groups.setdefault(words(meaning), []).append(meaning)
        self._groups = {group[0]: len(group) for group in groups.values()}  # equal without asking a model

    def pairs(self) -> list[tuple[str, str]]:
        """What the NLI model must read. There is nothing if all answers name the entity, or are numbers."""
        if self._question.expects is not None or self._mostly_unsure():
            return []
        known = [answer for answer in self._groups if answer != _DO_NOT_KNOW]
        pairs = [*permutations(known, 2), *((a, self._expected) for a in known if not self._names_entity(a))]
        return [self._pair(*pair) for pair in pairs if not _numbers_differ(*pair)]

    def doubt(self, relations: Relations) -> Doubt:
        """0 if all agree with the claim, `UNSURE` at the highest entropy, and 1 if all agree on another."""
        asked = f'asked "{self._question.text}", the model'
        if self._mostly_unsure():
            return Doubt(UNSURE, f"{asked} did not know")
        clusters = cluster(list(self._groups), lambda a, b: self._same(a, b, relations))
        sized = sorted(((sum(map(self._groups.__getitem__, c)), c) for c in clusters), key=lambda c: -c[0])
        sizes = [size for size, _ in sized]
        scatter = min(entropy(sizes) / math.log(len(self._answers)), 1.0)
        found = {self._relation(answer, self._expected, relations) for answer in sized[0][1]}
        reason = f"{asked} answered " + ", ".join(f'"{members[0]}"' for _, members in sized[:3])
        if sizes.count(sizes[0]) > 1:
            return Doubt(UNSURE, reason)
        if "entailment" in found:
            return Doubt(UNSURE * scatter, reason)
        return Doubt(UNSURE + (1 - UNSURE) * (1 - scatter) * ("contradiction" in found), reason)

    def _mostly_unsure(self) -> bool:
        return 2 * self._answers.count(_DO_NOT_KNOW) >= len(self._answers)

    def _names_entity(self, answer: str) -> bool:
        wanted, given = words(self._expected), words(answer)
        if _DENIAL.search(answer) and not _DENIAL.search(self._expected):
            return False
        measure = _numbers(self._expected) not in (wanted, set())  # "6 inches" is not in "6 feet 5 inches"
        return bool(wanted) and wanted <= given and not (measure and _numbers(answer) - wanted)

    def _same(self, first: str, second: str, relations: Relations) -> bool:
        found = {self._relation(first, second, relations), self._relation(second, first, relations)}
        return "entailment" in found and "contradiction" not in found

    def _relation(self, premise: str, hypothesis: str, relations: Relations) -> Relation:
        if hypothesis == self._expected and self._names_entity(premise):
            return "entailment"
        if _DO_NOT_KNOW in (premise, hypothesis):
            return "neutral"
        if self._question.expects is not None or _numbers_differ(premise, hypothesis):
            return "contradiction"
        return relations[self._pair(premise, hypothesis)]

    def _pair(self, premise: str, hypothesis: str) -> tuple[str, str]:
        return f"{self._question.text} {premise}", f"{self._question.text} {hypothesis}"


def cluster(answers: Sequence[str], same: Callable[[str, str], bool]) -> list[list[str]]:
    """Each answer joins the first cluster whose first member means the same."""
    clusters: list[list[str]] = []
    for answer in answers:
        if home := next((members for members in clusters if same(members[0], answer)), None):
            home.append(answer)
        else:
            clusters.append([answer])
    return clusters


def _numbers_differ(first: str, second: str) -> bool:
    """NLI models are poor at numbers, and often take 1867 for 1868."""
    return not (_numbers(first) <= _numbers(second) or _numbers(second) <= _numbers(first))


def _numbers(text: str) -> set[str]:
    return {word for word in words(text) if word[0].isdigit()}
