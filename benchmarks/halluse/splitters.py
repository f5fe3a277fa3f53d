"""Which claim splitter suits a model: how often each splits a sentence at all, and how well."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import get_args

from benchmarks.halluse.recording import Recorded
from halluguard.claims import SplitterName, split_claims
from halluguard.engine.drivers import run_steps
from halluguard.models.nli import relations
from halluguard.rows import Row, read_rows
from halluguard.text.reading import plain
from halluguard.text.sentence import Sentence
from halluguard.text.split.splitter import split


def splitters(file: Path, model: Recorded, count: int) -> None:
    """Takes the first or second sentence of answers, with what came before it."""
    rows, random = [row for row in read_rows(str(file)) if isinstance(row, Row)], Random(0)
    sentences = [random.choice(list(split(row.response))[:2]) for row in random.sample(rows, count)]
    for splitter in get_args(SplitterName):
        found = run_steps(split_claims(sentences, prompt="", generator=model, splitter=splitter))
        wordings = [
            (s, {fact.wording for fact in facts}) for s, facts in zip(sentences, found, strict=True) if facts
        ]
        pairs = [(_premise(sentence), wording) for sentence, some in wordings for wording in some]
        print(
            f"{splitter}: split {len(wordings)} of {count} sentences into {len(pairs)} claims, of which "
            f"{relations(pairs).count('entailment')} follow from their sentence"
        )


def _premise(sentence: Sentence) -> str:
    texts: Sequence[str] = (*sentence.previous, sentence.text)
    return plain(" ".join(texts))
