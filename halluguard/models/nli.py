"""A small natural language inference model, which tells whether two answers mean the same."""

import threading
from functools import cache
from typing import Any, Literal

from halluguard.models.devices import best_device, best_dtype
from halluguard.models.hub import Repository

MODEL = Repository("cross-encoder/nli-deberta-v3-small", "fa2804872c3b4bd748f38c0185cc85775361e735")
_BATCH = 64

Relation = Literal["entailment", "neutral", "contradiction"]
_lock = threading.Lock()  # one load, and a tokenizer must not pad in two threads at once


def relations(pairs: list[tuple[str, str]]) -> list[Relation]:
    """How each premise bears on its hypothesis. The model loads at the first call."""
    import torch

    found: list[Relation] = []
    with _lock, torch.inference_mode():
        model, tokenizer = _load()
        for start in range(0, len(pairs), _BATCH):
            premises, hypotheses = map(list, zip(*pairs[start : start + _BATCH], strict=True))
            inputs = tokenizer(premises, hypotheses, padding=True, return_tensors="pt").to(model.device)
            found += [model.config.id2label[label] for label in model(**inputs).logits.argmax(-1).tolist()]
    return found


@cache
def _load() -> tuple[Any, Any]:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    from halluguard.models.pretrained import load_pretrained

    device = best_device()
    model = load_pretrained(AutoModelForSequenceClassification, MODEL, dtype=best_dtype(device))
    return model.to(device), load_pretrained(AutoTokenizer, MODEL)
