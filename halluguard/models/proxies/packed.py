"""The fast way to run a proxy: segments of many answers lie end to end in one pass, with no padding.

Only attention mixes positions, so we give transformers an attention function of our own. It lets each
segment see its own chain, keeps the keys and values on the segment, and pools the rows that are wanted.
A segment is computed alike whatever shares its pass, so a stream gets the scores of the whole text.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from halluguard.models.proxies.base import Segment, Watch

IMPLEMENTATION = "halluguard_packed"
_LAYER_TYPES = {"full_attention", "sliding_attention"}


class Packed:
    def __init__(self, model: Any) -> None:
        layer_types = getattr(model.config.get_text_config(), "layer_types", None) or ()
        if not model.is_backend_compatible() or not _LAYER_TYPES.issuperset(layer_types):
            raise NotImplementedError
        model.set_attn_implementation(IMPLEMENTATION)
        self._model = model
        self._tokens = 512 if model.device.type == "cpu" else 2048  # in a pass; a CPU's cache holds no more

    def __call__(self, segments: list[Segment]) -> None:
        for batch in self._batches(segments):
            self._read(batch)

    def _batches(self, segments: list[Segment]) -> Iterator[list[Segment]]:
        unread = dict.fromkeys(part for segment in segments for part in segment.chain() if not part.state)
        batch: list[Segment] = []
        tokens = 0
        for segment in unread:  # parents come first
            if tokens + len(segment.ids) > self._tokens:
                yield batch
                batch, tokens = [], 0
            batch.append(segment)
            tokens += len(segment.ids)
        if batch:
            yield batch

    def _read(self, batch: list[Segment]) -> None:
        device = self._model.device
        slots: dict[Segment, _Slot] = {}
        start = 0
        for segment in batch:
            slots[segment] = _Slot(segment, start, slots, device)
            start += len(segment.ids)
        rows = [slot.span.start + index for segment, slot in slots.items() for index in segment.scored]
        output = self._model(
            input_ids=torch.tensor([[id for segment in batch for id in segment.inputs]], device=device),
            position_ids=torch.tensor([[at for segment in batch for at in segment.positions]], device=device),
            logits_to_keep=torch.tensor(rows or [0], device=device),
            use_cache=False,
            slots=list(slots.values()),
            output_hidden_states=any(slot.watch for slot in slots.values()),
        )
        logits = output.logits[0, : len(rows)]
        for segment, own in zip(batch, logits.split([len(part.scored) for part in batch]), strict=True):
            slot = slots[segment]
            if segment.scored:
                segment.record(own.log_softmax(-1, dtype=torch.float32), slot.pooled)
            if slot.watch:
                slot.watch.record(output.hidden_states, slot.span)
            segment.state = slot.layers


class _Slot:
    """A segment's part in one pass."""

    def __init__(self, segment: Segment, start: int, slots: dict[Segment, "_Slot"], device: Any) -> None:
        self.span = slice(start, start + len(segment.ids))
        self.layers: list[tuple[Tensor, Tensor]] = []  # keys and values, filled in as the pass goes
        self.pooled: Tensor | None = None  # the most attention that any head has paid
        self.watch = Watch(segment, device) if segment.watched and segment.scored else None
        self._chain = [part.state or slots[part].layers for part in segment.chain()[:-1]] + [self.layers]
        wanted = segment.scored and segment.linked is not None
        self._rows = torch.tensor(segment.scored, device=device) if wanted else None
        self._future = torch.full((len(segment.ids),) * 2, -torch.inf, device=device).triu(1)

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, cap: float | None, reach: int | None
    ) -> Tensor:
        """Tensors are [heads, tokens, size]. Heads that share their keys are multiplied as one."""
        layer = len(self.layers)
        self.layers.append((key[:, self.span].clone(), value[:, self.span].clone()))
        keys, values = (torch.cat(parts, 1) for parts in zip(*(p[layer] for p in self._chain), strict=True))
        heads, (groups, seen, size), length = len(query), keys.shape, len(self._future)
        scores = (query[:, self.span].reshape(groups, -1, size) @ keys.mT).view(heads, length, seen)
        if cap:
            scores = (scores / cap).tanh() * cap
        self._future = self._future.to(scores.dtype)
        scores[:, :, -length:] += self._future
        if reach and seen > reach:
            scores += scores.new_full((length, seen), -torch.inf).tril(seen - length - reach)
        weights = scores.softmax(-1)
        if self.watch:
            self.watch.add(weights)
        if self._rows is not None:
            most = weights.index_select(1, self._rows).amax(0)
            self.pooled = most if self.pooled is None else torch.maximum(self.pooled, most)
        return (weights.view(groups, -1, seen) @ values).view(heads, length, -1).transpose(0, 1)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    slots: list[_Slot],
    scaling: float | None = None,
    softcap: float | None = None,
    sliding_window: int | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    if any(extra is not None for extra in (attention_mask, others.get("s_aux"), others.get("position_bias"))):
        raise NotImplementedError
    query, key, value = query[0] * (scaling or query.shape[-1] ** -0.5), key[0], value[0]
    return torch.cat([slot.attend(query, key, value, softcap, sliding_window) for slot in slots])[None], None


AttentionInterface.register(IMPLEMENTATION, _attention)
