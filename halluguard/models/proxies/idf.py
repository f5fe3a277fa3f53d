"""How rare each token of a vocabulary is: `log(N / (df + 1))`, for `df` of `N` documents."""

import hashlib
import string
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import wordfreq
from tokenizers import Tokenizer

from halluguard.errors import InputError
from halluguard.files import atomic
from halluguard.models.hub import cache_folder
from halluguard.models.proxies.vocabulary import Vocabulary

_VERSION = 1  # of the way that a table is made
_FLOOR = 1e-3  # a token that is in every document must stay a candidate
_DOCUMENTS = 1_000_000  # in the corpus that word frequencies stand in for, as in the paper
_DOCUMENT_WORDS = 600
_WORDS = 100_000
_MARK_FREQUENCY = 0.005  # wordfreq counts no punctuation; this puts a mark in 19 documents of 20
_FIX = "Name a UTF-8 text file with one document a line."


class Corpus:
    """A text file with one document a line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                self.fingerprint = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        except OSError as error:
            raise InputError(f"Cannot read the corpus {path}: {error.strerror}. {_FIX}") from None

    def batches(self) -> Iterator[list[str]]:
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                documents = filter(None, map(str.strip, file))
                while batch := list(islice(documents, 256)):
                    yield batch
        except UnicodeDecodeError:
            raise InputError(f"The corpus {self.path} is not UTF-8. {_FIX}") from None


@lru_cache(maxsize=8)
def idf_table(vocabulary: Vocabulary, corpus: Corpus | None = None) -> np.ndarray:
    """By token id. It is counted from `corpus` or derived from word frequencies, once, and kept on disk."""
    source = corpus.fingerprint if corpus else "wordfreq"
    path = cache_folder("idf") / f"{vocabulary.fingerprint}-{source}-{_VERSION}.npy"
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError):  # not made yet, or damaged
        tokenizer = vocabulary.tokenizer
    holders, documents = _counted(tokenizer, corpus) if corpus else _estimated(tokenizer)
    table = np.log(documents / (holders + 1)).clip(_FLOOR).astype(np.float32)
    with atomic(path) as draft, draft.open("wb") as file:
        np.save(file, table)
    return table


def _counted(tokenizer: Tokenizer, corpus: Corpus) -> tuple[np.ndarray, int]:
    holders, documents = _zeros(tokenizer), 0
    for batch in corpus.batches():
        documents += len(batch)
        for encoding in tokenizer.encode_batch_fast(batch, add_special_tokens=False):
            holders[list(set(encoding.ids))] += 1
    if documents < 2:
        raise InputError(f"The corpus {corpus.path} has fewer than two documents. {_FIX}")
    return holders, documents


def _estimated(tokenizer: Tokenizer) -> tuple[np.ndarray, int]:
    """A token is as frequent as the words that it is part of, and falls into documents at random."""
    words = dict(islice(wordfreq.get_frequency_dict("en", "large").items(), _WORDS))
    words |= {number: wordfreq.word_frequency(number, "en") for number in map(str, range(2100))}
    words |= dict.fromkeys([*string.punctuation, *"\n–—‘’“”", "'s"], _MARK_FREQUENCY)
    frequency = _zeros(tokenizer)
    # wordfreq folds case, so a token gets the frequency of the form in which it is commonest.
    for form in (" {}".format, lambda word: f" {word.capitalize()}", str, str.capitalize):
        encodings = tokenizer.encode_batch_fast([form(word) for word in words], add_special_tokens=False)
        pieces = [encoding.ids for encoding in encodings]
        shares = np.repeat(list(words.values()), list(map(len, pieces)))
        found = np.bincount([id for ids in pieces for id in ids], shares, len(frequency))
        frequency = np.maximum(frequency, found)
    return _DOCUMENTS * -np.expm1(-_DOCUMENT_WORDS * frequency), _DOCUMENTS


def _zeros(tokenizer: Tokenizer) -> np.ndarray:
    return np.zeros(max(tokenizer.get_vocab().values()) + 1)
