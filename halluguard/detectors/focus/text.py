"""What a proxy is given to read: the evidence and the question, and then each sentence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from halluguard.errors import InputError
from halluguard.evidence.passages import Evidence, Passage
from halluguard.evidence.records import record_snippets
from halluguard.evidence.snippets import Snippet
from halluguard.models.proxies.base import Proxy, Segment
from halluguard.models.proxies.vocabulary import Vocabulary
from halluguard.report import Claim
from halluguard.text.keywords import Keyword, find_keywords, with_tags
from halluguard.text.quoting import encodable
from halluguard.text.reading import Reading, read
from halluguard.text.sentence import Sentence

MAX_TOKENS = 65_536  # of evidence and question; the proxy's keys and values for all of them stay in memory
_MAX_CHARACTERS = 12 * MAX_TOKENS  # refused without being tokenised
_TOO_LONG = (
    f"The evidence and the prompt are over {MAX_TOKENS:,} tokens, the most that Focus reads. Pass only what "
    "the model was given, or use the support detector."
)
_ABOUT_TAGS = "In the text that follows, a tag in angle brackets gives the type of the words after it.\n"
# The white space before a sentence is fixed by its kind, so that a stream scores as the whole answer does.
_SEPARATORS = {"prose": " ", "heading": "\n\n", "item": "\n- ", "table_header": "\n\n", "table_row": "\n"}

Offsets = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Encoded:
    """A sentence in a proxy's tokens. Spans lie in the sentence's own text."""

    sentence: Sentence
    ids: tuple[int, ...]
    spans: dict[int, Offsets]  # by index in `ids`, the tokens that were written: no tags, and no white space
    keywords: dict[Offsets, list[int]]  # each with the indices of its tokens

    @property
    def keyword_tokens(self) -> list[int]:
        return sorted({index for own in self.keywords.values() for index in own})

    def claim(self, span: Offsets, risk: float) -> Claim:
        start, end = span
        return Claim(
            self.sentence.start + start, self.sentence.start + end, self.sentence.text[start:end], risk
        )


def encode(
    sentences: Sequence[Sentence], vocabulary: Vocabulary, *, tags: bool, first: bool
) -> list[Encoded]:
    """`first` says that the first of these opens the answer."""
    readings = [replace(reading, text=encodable(reading.text)) for reading in map(read, sentences)]
    found = find_keywords([reading.text for reading in readings])
    return [
        _encode(sentence, reading, keywords, vocabulary, tags, first and not index)
        for index, (sentence, reading, keywords) in enumerate(zip(sentences, readings, found, strict=True))
    ]


def _encode(
    sentence: Sentence,
    reading: Reading,
    keywords: list[Keyword],
    vocabulary: Vocabulary,
    tags: bool,
    first: bool,
) -> Encoded:
    tagged = with_tags(reading.text, keywords if tags else ())
    separator = _SEPARATORS[sentence.kind].lstrip() if first else _SEPARATORS[sentence.kind]
    origin = [
        None if offset is None or letter.isspace() else reading.origin[offset]
        for letter, offset in zip(tagged.text, tagged.origin, strict=True)
    ]
    shown = replace(reading, text=separator + tagged.text, origin=(None,) * len(separator) + tuple(origin))
    ids, offsets = vocabulary.encode(shown.text, after="\n" if first else "a")
    spans = {index: span for index, offset in enumerate(offsets) if (span := shown.span(*offset))}
    places = (span for keyword in keywords if (span := reading.span(keyword.start, keyword.end)))
    owners = {offset: place for place in places for offset in range(*place)}
    tokens: dict[Offsets, list[int]] = {}
    for index, span in spans.items():
        for place in dict.fromkeys(owners[offset] for offset in range(*span) if offset in owners):
            tokens.setdefault(place, []).append(index)
    return Encoded(sentence, tuple(ids), spans, tokens)


def limit_size(evidence: Evidence) -> None:
    if len(evidence.prompt) + sum(len(passage.text) for passage in evidence.passages) > _MAX_CHARACTERS:
        raise InputError(_TOO_LONG)


def sources(evidence: Evidence) -> str:
    """The passages as one text. They are sorted, so that the order they came in cannot change a verdict."""
    limit_size(evidence)
    return "\n\n".join(sorted({_as_text(passage) for passage in evidence.passages if not passage.blank}))


def _as_text(passage: Passage) -> str:
    """Its metadata, and then its text."""
    return "\n".join(filter(None, (_readable(passage.about), _readable(passage.text))))


def _readable(text: str) -> str:
    """JSON as `key: value` lines, which take fewer tokens and hide no word behind an escape."""
    return text.strip() if (snippets := record_snippets(text)) is None else as_lines(snippets)


def as_lines(snippets: Sequence[Snippet]) -> str:
    """A label is written only where it changes."""
    lines, label = [], ""
    for snippet in snippets:
        lines.append(f"{snippet.label}: {snippet.text}" if snippet.label not in ("", label) else snippet.text)
        label = snippet.label
    return "\n".join(lines)


def beginnings(proxy: Proxy, passages: str, question: str, *, tags: bool) -> list[Segment]:
    """What comes before the answer. Where it would fill the window, it comes in parts that overlap."""
    vocabulary, question = proxy.vocabulary, encodable(question.strip())
    if tags:
        question = _ABOUT_TAGS + with_tags(question, find_keywords([question])[0]).text
    body = vocabulary.encode(encodable(passages))[0]
    asked, _ = vocabulary.encode(f"\n\n{question}", "a") if body and question else vocabulary.encode(question)
    if len(body) + len(asked) > MAX_TOKENS:
        raise InputError(_TOO_LONG)
    room = proxy.window * 3 // 4 - proxy.opening.end - len(vocabulary.closing)
    if room < proxy.window // 4:
        raise InputError("The proxy's chat template leaves no room in its window. Raise `window`.")
    if len(asked) > room // 2:  # too long to repeat after each part
        body, asked = body + asked, []
    room -= len(asked)
    overlap = room // 8
    parts = (body[at : at + room] for at in range(0, max(len(body) - overlap, 1), room - overlap))
    return [proxy.after(proxy.after(proxy.opening, part), asked + vocabulary.closing) for part in parts]
