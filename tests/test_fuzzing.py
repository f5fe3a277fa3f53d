"""Seeded fuzzing of the splitter, the evidence reader and the quantity parser, on pieces of their syntax."""

import json
import math
from itertools import pairwise
from random import Random

import pytest

from halluguard.detectors.exact import Facts
from halluguard.evidence.passages import read_evidence
from halluguard.evidence.records import record_snippets
from halluguard.evidence.snippets import prose_snippets
from halluguard.text.reading import LONGEST, parts, read
from halluguard.text.split.splitter import Splitter, sentences_of, split
from halluguard.values.scan import find_quantities

ODD = [*"\0\x0b\x1c\x85\xa0\xad\u0301\u2028\u200b\u202f\ufeff\ud800😀ßİſK٣²½９ﬁ’“", "1️⃣", "x" * 300]
MARKDOWN = [
    *"*_`~[]()<>|#\"'\\${}&^:.,!?-\t\r",
    *("\n", "\n", "\n\n", " ", " ", "  ", "- ", "1. ", "> ", "## ", "```", "---", "\n|-|-|\n", "| a | b |"),
    *("<think>", "</think>", "<b>", "</b>", "[1]", "Dr.", "It", "word", '{"a":', "\\frac{", "\\text{", "\\("),
]
NUMBERS = [
    *"01579,.:/-–+%$€°'x×  ",
    *("12", "000", "2024", "9" * 40, "10^", "1/2", "1e9", "24/7", "Q3", "v", "th", "k", "m", "s", " to "),
    *("one ", "twenty", " hundred ", " million", " and ", "a ", "half", " point ", "third", "May ", " pm"),
    *(
        " per ",
        "day",
        " feet ",
        " mg",
        "about ",
        " total ",
        "the ",
        "price: ",
        "\n",
        "a@b.io",
        "http://a",
        "[2]",
    ),
]
SEEDS = range(4)


def texts(seed, pieces, count=250):
    random = Random(seed)
    for _ in range(count):
        length = random.randint(1, 25)
        yield "".join(random.choice(ODD if random.random() < 0.08 else pieces) for _ in range(length))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_splitter_loses_nothing_however_the_text_is_cut(seed):
    for text in texts(seed, MARKDOWN):
        splitter, size = Splitter(), len(text) % 5 + 1
        pieces = [piece for at in range(0, len(text), size) for piece in splitter.feed(text[at : at + size])]
        pieces += splitter.close()
        assert "".join(piece.source for piece in pieces) == text
        assert sentences_of(pieces) == split(text), ascii(text)
        for part in (part for sentence in split(text) for part in parts(sentence)):
            reading = read(part)
            assert text[part.start : part.end] == part.text
            start, end = reading.span(0, len(reading.text)) or (0, 0)
            assert 0 <= start <= end <= len(part.text)


@pytest.mark.parametrize("seed", SEEDS)
def test_evidence_gives_bounded_snippets_inside_its_text(seed):
    for text in texts(seed, MARKDOWN + NUMBERS, 100):
        record = {text * 9: [text, {text: text * 9, "n": 10**300}, None, 1e300, [], {}]}
        for passage in read_evidence([text, record, json.dumps(record), json.dumps(record)[:-9]]).passages:
            for snippet in record_snippets(passage.text) or prose_snippets(passage.text):
                assert 0 <= snippet.start < snippet.end <= len(passage.text), ascii(text)
                assert len(snippet.text) <= LONGEST


@pytest.mark.parametrize("seed", SEEDS)
def test_quantities_are_finite_and_in_order_and_can_be_checked(seed):
    for evidence, text in pairwise(texts(seed, NUMBERS)):
        found = find_quantities(text, vague=True)
        assert all(0 <= q.start < q.end <= len(text) and math.isfinite(q.amount) for q in found), ascii(text)
        assert all(first.end <= second.start for first, second in pairwise(found)), ascii(text)
        assert all(text[f.start : f.end] for f in Facts([evidence], evidence).check(text))
