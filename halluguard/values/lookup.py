"""Where some texts give a quantity or a reference."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from halluguard.values.compare import MOST_SOURCES, Span, Values
from halluguard.values.quantity import Quantity
from halluguard.values.references import Reference


def _reference_keys(reference: Reference) -> Iterator[str]:
    """The keys that a reference in the evidence supports: a page vouches for its site and its parents."""
    yield reference.key
    if reference.kind == "email":
        yield reference.key.partition("@")[2]
    elif reference.kind == "url":
        yield from (reference.key[: cut.start()] for cut in re.finditer("[/?#]", reference.key[:2000]))


class Lookup:
    """Some texts, searchable by quantity and by reference."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.values = Values(texts)
        self._references: dict[tuple[bool, str], list[Span]] = defaultdict(list)
        for passage, references in enumerate(self.values.references):
            for reference in references:
                for key in _reference_keys(reference):
                    span = (passage, reference.start, reference.end)
                    self._references[reference.kind == "citation", key].append(span)

    def find(self, value: Quantity | Reference) -> tuple[Span, ...]:
        if isinstance(value, Quantity):
            return tuple(fact.span for fact in self.values.matching(value)[:MOST_SOURCES])
        key = (value.kind == "citation", value.key)
        if key not in self._references and value.kind != "citation":
            self._references[key] = self._search(value)
        return tuple(self._references[key][:MOST_SOURCES])

    def _search(self, reference: Reference) -> list[Span]:
        """Look for a reference that the text spaces differently: "X 200" for "X200"."""
        if len(reference.key) > 64:
            return []
        gap = "" if reference.kind in ("url", "email") else r"[\W_]{0,2}"
        head, *rest = map(re.escape, reference.key or " ")
        boundary = "" if reference.kind == "phone" else rf"(?<![^\W_]{head})"
        pattern = re.compile(gap.join([head + boundary, *rest]) + r"(?![^\W_])", re.I)
        return [
            (i, *found.span()) for i, text in enumerate(self.values.texts) if (found := pattern.search(text))
        ]
