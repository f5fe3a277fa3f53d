"""A transformers model in this process as the proxy."""

import hashlib
import logging
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from halluguard.errors import ModelError
from halluguard.models.causal import Source, load_causal
from halluguard.models.proxies.base import TRIAL, Proxy, Segment
from halluguard.models.proxies.packed import Packed
from halluguard.models.proxies.stepwise import Stepwise

logger = logging.getLogger("halluguard")

Engine = Callable[[list[Segment]], None]


class LocalProxy(Proxy):
    """Any causal model, by hub name or folder. `window` is the most tokens that it sees at once."""

    def __init__(
        self,
        name: Source,
        *,
        device: str | None = None,
        dtype: torch.dtype | None = None,
        window: int | None = None,
    ) -> None:
        model, tokenizer = load_causal(name, device, dtype, attn_implementation="eager")
        super().__init__(tokenizer, _limit(model.config.get_text_config()), window)
        self.name = f"{Path(model.name_or_path).resolve().name}@{_fingerprint(model)}"
        self._running = threading.Lock()
        self.engine, self.gives_attention = _fastest_engine(model, tuple(self.vocabulary.encode(TRIAL)[0]))

    def __call__(self, segments: list[Segment]) -> list[Segment]:
        with self._running, torch.inference_mode():
            self.engine(segments)
        return segments


@torch.inference_mode()
def _fastest_engine(model: Any, ids: tuple[int, ...]) -> tuple[Engine, bool]:
    """The first that gives the model's own probabilities, and whether it gives attention.

    Architectures differ in ways that no flag tells, and a wrong guess would give wrong scores in silence.
    """
    logits = model(input_ids=torch.tensor([ids], device=model.device), use_cache=False).logits[0, :-1]
    expected = logits.log_softmax(-1, dtype=torch.float32).cpu().numpy()
    tolerance = expected.std(-1).mean() * (1e-3 if model.dtype.itemsize > 2 else 0.05)
    for make in (Packed, partial(Stepwise, cached=True), partial(Stepwise, cached=False)):
        root = Segment(None, ids[:1])
        first = _measured(root, ids[1:9])
        second, sibling = _measured(first, ids[9:14]), _measured(first, ids[:8])
        third = _measured(second, ids[14:])
        try:
            engine: Engine = make(model)
            engine([first, sibling, second])
            engine([third])
            found = np.concatenate([first.values, second.values, third.values])
            if np.abs(found - expected).mean() <= tolerance:
                return engine, hasattr(third, "attention")
        except Exception as error:
            logger.debug("%s cannot run %s: %r", make, type(model).__name__, error)
    raise ModelError(
        f"{model.name_or_path} does not give steady left-to-right probabilities. Name another proxy."
    )


def _measured(parent: Segment, ids: tuple[int, ...]) -> Segment:
    return Segment(parent, ids, range(len(ids)), lambda logprobs, _: logprobs.cpu().numpy(), linked=(0,))


def _limit(config: Any) -> int | None:
    """Past its original length, LongRoPE encodes every position anew, which would spoil a cache."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return rope["original_max_position_embeddings"]
    return getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)


def _fingerprint(model: Any) -> str:
    """Of a sample of every weight, rounded so that it is the same in each precision."""
    sample = torch.cat([weight.flatten()[:16].bfloat16().float().cpu() for weight in model.parameters()])
    return hashlib.sha256(sample.numpy().tobytes()).hexdigest()[:8]
