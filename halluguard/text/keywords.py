"""The words that carry a sentence's facts, as the Focus paper picks them: names, nouns and numbers."""

from collections.abc import Sequence
from typing import NamedTuple

from halluguard.text.parser import pipeline
from halluguard.text.reading import Reading

_PARTS_OF_SPEECH = ("NOUN", "NUM", "PROPN")


class Keyword(NamedTuple):
    start: int
    end: int
    entity: str  # the type of a named entity, such as "DATE"; "" for a plain noun or number


def find_keywords(texts: Sequence[str]) -> list[list[Keyword]]:
    """Each text's keywords, in order. A text is read alone, so a stream gets the same as a whole answer."""
    found = []
    for doc in pipeline().pipe(texts, disable=["parser", "lemmatizer"]):
        names = [Keyword(entity.start_char, entity.end_char, entity.label_) for entity in doc.ents]
        nouns = (word for word in doc if word.pos_ in _PARTS_OF_SPEECH and not word.ent_type_)
        found.append(sorted(names + [Keyword(word.idx, word.idx + len(word), "") for word in nouns]))
    return found


def with_tags(text: str, keywords: Sequence[Keyword]) -> Reading:
    """Put each entity's type before it, as in `born in <DATE> 1942`."""
    tags = {keyword.start: f"<{keyword.entity}> " for keyword in keywords if keyword.entity}
    letters: list[tuple[str, int | None]] = []
    for offset, letter in enumerate(text):
        letters += ((added, None) for added in tags.get(offset, ""))
        letters.append((letter, offset))
    return Reading("".join(letter for letter, _ in letters), tuple(offset for _, offset in letters))
