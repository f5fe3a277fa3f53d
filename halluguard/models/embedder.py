"""Sentence embeddings, for finding evidence that says the same in other words."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import chain

import numpy as np
from tokenizers import Tokenizer

from halluguard.models.hub import Repository
from halluguard.models.sessions import cores, each, open_session

MODEL = Repository("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")
_SIZE = 384
_GROUP = 32  # texts for each turn on a core, about as long as a sentence's check, so that indexing keeps pace
_REMEMBERED = 20_000  # texts, about 40 MB; a system prompt or a popular passage comes back with every answer


class Embedder:
    def __init__(self) -> None:
        self._session = open_session(MODEL.file("onnx/model_quantized.onnx"))
        self._tokenizer = Tokenizer.from_file(MODEL.file("tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(256)  # only the search by meaning sees less; the checker reads all
        self.vector = lru_cache(_REMEMBERED)(self._embed)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """One row of length 1 for each text."""
        size = min(_GROUP, len(texts) // (2 * cores().count) + 1)
        groups = [texts[start : start + size] for start in range(0, len(texts), size)]
        found = each(lambda group: list(map(self.vector, group)), groups, lambda group: sum(map(len, group)))
        return np.array(list(chain(*found)), dtype=np.float32).reshape(-1, _SIZE)

    def _embed(self, text: str) -> np.ndarray:
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)


@cache
def embedder() -> Embedder:
    """The process's one embedder."""
    return Embedder()
