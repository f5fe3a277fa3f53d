"""Splitting a sentence into claims: for HalluSE's probes, and for rewriting from the claims that hold."""

from collections.abc import Sequence
from typing import Literal

from halluguard.claims.asked import split_asked
from halluguard.claims.fact import Fact, Question
from halluguard.detectors.base import Steps
from halluguard.errors import ModelError
from halluguard.models.generators.base import Generator
from halluguard.text.parser import pipeline
from halluguard.text.sentence import Sentence

__all__ = ["MAX_SENTENCE", "Fact", "Question", "SplitterName", "choose_splitter", "split_claims"]

SplitterName = Literal["parser", "model"]

MAX_SENTENCE = 2000  # characters; each claim repeats part of its sentence, so the cost grows with the square


def choose_splitter() -> SplitterName:
    """The parser, which beat every model that it was measured against, unless its pipeline is missing."""
    try:
        pipeline()
    except ModelError:
        return "model"
    return "parser"


def split_claims(
    sentences: Sequence[Sentence], *, prompt: str, generator: Generator, splitter: SplitterName | None = None
) -> Steps[list[list[Fact] | None]]:
    """The facts of each sentence, or None where it could not be split. No list is empty."""
    short = [sentence for sentence in sentences if len(sentence.text) <= MAX_SENTENCE]
    if (splitter or choose_splitter()) == "parser":
        from halluguard.claims.parsed import split_parsed

        found = iter([split_parsed(sentence, prompt) or None for sentence in short])
    else:
        found = iter((yield from split_asked(short, prompt, generator)) if short else [])
    return [next(found) if len(sentence.text) <= MAX_SENTENCE else None for sentence in sentences]
