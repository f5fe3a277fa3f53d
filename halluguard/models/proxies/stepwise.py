"""The general way to run a proxy: a segment at a time, with the model's own attention and cache."""

import copy
import inspect
from typing import Any

import torch

from halluguard.models.proxies.base import Segment, Watch


class Stepwise:
    """With `cached` off, the text so far is read again for each segment, which any model can do."""

    def __init__(self, model: Any, cached: bool) -> None:
        if model.config._attn_implementation != "eager":
            model.set_attn_implementation("eager")
        self._model, self.cached = model, cached
        takes = inspect.signature(model.forward).parameters
        self._cache = "cache_params" if "cache_params" in takes else "cache"

    def __call__(self, segments: list[Segment]) -> None:
        for segment in segments:
            chain = segment.chain()
            if not self.cached:
                self._read(segment, [id for part in chain for id in part.inputs], None, record=True)
                continue
            # Not every cache can be cropped, so we copy. Only the places to roll back to keep theirs.
            known = max((count for count, part in enumerate(chain[:-1], 1) if part.state), default=0)
            cache = chain[known - 1].state[0] if known else None
            for part in chain[known:]:
                if part is segment or part is chain[known]:
                    cache = copy.deepcopy(cache)
                cache = self._read(part, list(part.inputs), cache, record=part is segment)
                if part is segment or part is segment.parent:
                    part.state = [cache]
            for part in chain[:-2]:
                if part.scored:
                    part.state = None

    def _read(self, segment: Segment, ids: list[int], cache: Any, *, record: bool) -> Any:
        rows = [index - len(segment.ids) for index in segment.scored] if record else []
        attend = bool(rows) and (segment.linked is not None or segment.watched is not None)
        output = self._model(
            input_ids=torch.tensor([ids], device=self._model.device),
            logits_to_keep=-min(rows, default=-1),
            output_attentions=attend,
            output_hidden_states=attend and segment.watched is not None,
            use_cache=self.cached,
            **({self._cache: cache} if self.cached else {}),
        )
        if rows:
            layers = [layer for layer in output.get("attentions") or () if getattr(layer, "ndim", 0) == 4]
            own = [_widened(layer[0, :, -len(segment.ids) :], segment.positions.stop) for layer in layers]
            pooled = torch.stack([layer[:, rows].amax(0) for layer in own]).amax(0) if own else None
            segment.record(output.logits[0, rows].log_softmax(-1, dtype=torch.float32), pooled)
            if own and segment.watched:
                watch = Watch(segment, self._model.device)
                for layer in own:
                    watch.add(layer)
                watch.record(output.hidden_states, slice(-len(segment.ids), None))
        return output[self._cache] if self.cached else None


def _widened(rows: torch.Tensor, width: int) -> torch.Tensor:
    """A layer with a sliding window has columns for the latest positions only."""
    return torch.nn.functional.pad(rows, (width - rows.shape[-1], 0))
