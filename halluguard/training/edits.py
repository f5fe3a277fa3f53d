"""Small edits of one supported sentence: those that make it wrong, and those that leave it right."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from halluguard.text.words import is_name, stems, terms
from halluguard.values.compare import says_the_same
from halluguard.values.scan import find_quantities

_NAME = re.compile(r"\b[A-Z][a-z]{2,}(?: [A-Z][a-z]{2,}){0,2}\b")
_TAIL = re.compile(r" (?:with|after|during|because|despite|including|thanks to|according to) [^,;.]{12,70}")
_SMALL_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_UNITS = [
    "seconds minutes hours days weeks months years",
    "million billion",
    "mg g kg",
    "ml litres gallons",
    "miles kilometers meters feet inches",
    "cups tablespoons teaspoons",
    "a.m. p.m.",
    "AM PM",
    "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "January February March April June July August September October November December",
]
_OPPOSITES = (
    "before/after more/less increase/decrease increased/decreased higher/lower won/lost first/last "
    "always/never required/optional largest/smallest accepted/rejected positive/negative above/below "
    "rose/fell north/south east/west bought/sold supports/opposes early/late most/least"
)
_OTHER_UNITS = {unit: [u for u in line.split() if u != unit] for line in _UNITS for unit in line.split()}
_FLIPS = {a: b for pair in _OPPOSITES.split() for a, b in (pair.split("/"), pair.split("/")[::-1])}
_FLIPS |= {
    "may": "must",
    "might": "will",
    "must": "need not",
    "can": "cannot",
    "cannot": "can",
    "some": "all",
}
_AUXILIARY = re.compile(r"\b(is|are|was|were|will|should|does|did|do|would|could)( not|n't)?(?= [a-z])")


@dataclass(frozen=True, slots=True)
class Edit:
    """Put `text` in place of the span from `start` to `end`."""

    start: int
    end: int
    text: str

    def apply(self, sentence: str) -> str:
        return sentence[: self.start] + self.text + sentence[self.end :]


@dataclass(frozen=True, slots=True)
class Material:
    """What edits borrow from."""

    source: str  # the sentence's evidence
    strangers: Sequence[str]  # sentences of other sources
    random: Random


Editor = Callable[[str, Material], list[Edit]]
"""Gives every edit of its kind that a sentence allows."""


def change_number(sentence: str, material: Material) -> list[Edit]:
    """Another number, by preference one that the source gives for something else."""
    edits, others = [], None
    for quantity in find_quantities(sentence):
        written = sentence[slice(*quantity.numeral)]
        if quantity.hedge or not written.isdigit():
            continue
        others = find_quantities(material.source) if others is None else others
        rivals = [
            material.source[slice(*other.numeral)]
            for other in others
            if (other.kind, other.unit) == (quantity.kind, quantity.unit)
            and not says_the_same(quantity, other)
        ]
        rivals = [rival for rival in rivals if rival.isdigit() and rival != written]
        invented = str(int(written) + material.random.randint(1, 9))
        edits.append(Edit(*quantity.numeral, material.random.choice([*rivals[:4], invented])))
    return edits


def change_unit(sentence: str, material: Material) -> list[Edit]:
    """Another unit, scale, currency, weekday or month."""
    edits = [
        Edit(*match.span(), material.random.choice(_OTHER_UNITS[match[0]]))
        for match in re.finditer(r"(?<=\d )[\w.]+(?<!\w\w\.)|\b[A-Z][a-z]+", sentence)
        if match[0] in _OTHER_UNITS
    ]
    signs = re.finditer(r"[$€£](?=\d)", sentence)
    return edits + [Edit(*sign.span(), material.random.choice("$€£".replace(sign[0], ""))) for sign in signs]


def swap_roles(sentence: str, material: Material) -> list[Edit]:
    """Exchange two names that have a verb's worth of words between them."""
    found = names(sentence)
    return [
        Edit(first.start(), second.end(), second[0] + between + first[0])
        for first, second in itertools.pairwise(found)
        if first[0] != second[0]
        and terms(between := sentence[first.end() : second.start()])
        and not re.search(r"\b(?:and|or|with|is|was)\b|,", between)
    ]


def swap_name(sentence: str, material: Material) -> list[Edit]:
    """Put another of the source's names in place of one."""
    present = stems(sentence).keys()
    others = sorted({name[0] for name in names(material.source) if present.isdisjoint(stems(name[0]))})
    return [
        Edit(*name.span(), material.random.choice(alike))
        for name in names(sentence)
        if (alike := [other for other in others if other.count(" ") == name[0].count(" ")])
    ]


def flip(sentence: str, material: Material) -> list[Edit]:
    """Add or remove a negation, change a modal verb, or use an opposite."""
    edits = [Edit(*m.span(), _FLIPS[m[0]]) for m in re.finditer(r"\b[a-z]+\b", sentence) if m[0] in _FLIPS]
    verb = _AUXILIARY.search(sentence)
    return edits + ([Edit(*verb.span(), verb[1] if verb[2] else f"{verb[1]} not")] if verb else [])


def add_detail(sentence: str, material: Material) -> list[Edit]:
    """End with a phrase from another source, one that fits the topic as well as we can find."""
    known, topic = stems(material.source).keys(), stems(sentence).keys()
    sample = material.random.sample(material.strangers, min(200, len(material.strangers)))
    tails = [
        (len(topic & stems(other).keys()), tail[0])
        for other in sample
        if (tail := _TAIL.search(other)) and len(stems(tail[0]).keys() - known) >= 2
    ]
    return [_append(sentence, max(tails)[1])] if tails else []


def invent_reference(sentence: str, material: Material) -> list[Edit]:
    """Point to a page or a source that does not exist."""
    words = re.findall(r"\b[a-z]{5,}\b", sentence) or ["info"]
    site, page = material.random.choice(words), material.random.choice(words)
    ends = [f" (see https://www.{site}.example/{page})", f" [{material.random.randint(40, 99)}]"]
    return [_append(sentence, end) for end in ends]


def respell(sentence: str, material: Material) -> list[Edit]:
    """The same value, written another way."""
    spellings: dict[str, Callable[[re.Match[str]], str]] = {
        r"(?<= )(1[0-2]|[2-9])(?= [a-z]+s\b)": lambda m: _SMALL_NUMBERS[int(m[1])],
        rf"(?<= )({'|'.join(_SMALL_NUMBERS[2:])})(?= )": lambda m: str(_SMALL_NUMBERS.index(m[1])),
        r"\b(\d{1,3}(?:\.\d)?) million": lambda m: f"{round(float(m[1]) * 1e6):,}",
        r"\b(1[01]|[1-9])(:\d\d)? ?(?:pm|PM|p\.m\.)": lambda m: f"{int(m[1]) + 12}{m[2] or ':00'}",
        r"\$(\d+)(?= (?!.illion)|\.$)": lambda m: f"{m[1]} dollars",
        r"(?<=\d)%": lambda m: " percent",
        r"(?<=\d) percent\b": lambda m: "%",
        r"\b([A-Z][a-z]+) (\d\d?), (\d{4})": lambda m: f"{m[2]} {m[1]} {m[3]}",
    }
    return [
        Edit(*m.span(), spell(m))
        for pattern, spell in spellings.items()
        for m in re.finditer(pattern, sentence)
    ]


def names(text: str) -> list[re.Match[str]]:
    """Runs of capitalised words that are not merely the start of a sentence, a weekday or a month."""
    return [
        match
        for match in _NAME.finditer(text)
        if match[0] not in _OTHER_UNITS
        and terms(match[0].split()[0])
        and (
            " " in match[0]
            or is_name(match[0])
            or text[max(0, match.start() - 2) : match.start()][:1].islower()
        )
    ]


def _append(sentence: str, text: str) -> Edit:
    end = len(sentence.rstrip(".!"))
    return Edit(end, end, text)


WRONG: tuple[Editor, ...] = (
    change_number,
    change_unit,
    swap_roles,
    swap_name,
    flip,
    add_detail,
    invent_reference,
)
