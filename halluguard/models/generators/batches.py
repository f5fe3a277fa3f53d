"""Running a transformers model over one line of tokens, or over many that branch from it."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch

from halluguard.errors import ModelError
from halluguard.models.generators.caches import Line, empty_cache

_PREFILL = 1024  # tokens in a pass, which bounds the memory that attention takes


class Network:
    """The model's forward pass."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self.config = config = model.config.get_text_config(decoder=True)
        inner = model.get_base_model() if hasattr(model, "get_base_model") else model  # under a PEFT adapter
        self._accepted = inspect.signature(getattr(inner, "_orig_mod", inner).forward).parameters
        if "cache" not in self._accepted:
            raise ModelError(
                f"{type(model).__name__} keeps no cache that can be rolled back. Use another model, or "
                "serve this one and pass the server's URL."
            )
        window = getattr(config, "sliding_window", None)
        kinds = getattr(config, "layer_types", None) or ["sliding_attention" if window else "full_attention"]
        self.windows = {kind: window if kind == "sliding_attention" else None for kind in kinds}
        # A `Tree` needs attention that follows the mask and the positions it is given, and nothing else.
        self.takes_trees = (
            model.is_backend_compatible()
            and "position_ids" in self._accepted
            and config._attn_implementation in ("sdpa", "eager")
            and set(kinds) <= {"full_attention", "sliding_attention"}
            and not Line(empty_cache(config)).is_recurrent
        )

    def __call__(self, ids: list[list[int]], cache: Any, keep: list[int] | None = None, **more: Any) -> Any:
        """The logits after each row's last token, or after the tokens at `keep` of the only row."""
        device = self.model.device
        wanted = torch.tensor([len(ids[0]) - 1] if keep is None else keep, device=device)
        if trims := "logits_to_keep" in self._accepted:
            more["logits_to_keep"] = wanted
        try:
            inputs = torch.tensor(ids, device=device)
            logits = self.model(input_ids=inputs, cache=cache, use_cache=True, **more).logits
        except torch.OutOfMemoryError as error:
            raise ModelError("The model ran out of memory. Lower `batch_size` or `cache_bytes`.") from error
        return (logits if trims else logits[:, wanted]).flatten(0, 1).float()

    def read(self, line: Line, ids: Sequence[int]) -> None:
        """Add tokens to a line."""
        size = _PREFILL
        if line.is_recurrent:  # given several tokens at once, Mamba's layers silently forget their state
            size = 1 if line.ids else len(ids)
        for start in range(0, len(ids), size):
            some = list(ids[start : start + size])
            line.logits = self([some], line.cache)[0]
            line.ids += some


class Copies:
    """Replies to one prompt, as the rows of an ordinary batch. Any model can run it."""

    def __init__(self, network: Network, line: Line, prompts: list[list[int]]) -> None:
        assert line.logits is not None
        self._network, self._cache = network, line.cache
        self._rows = [0] * len(prompts)  # where each reply is in the cache
        self.logits = line.logits.expand(len(prompts), -1)

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        """Keep these rows, and give each its next token."""
        if len(rows) < len(self._rows) or len(set(self._rows)) < len(rows):
            self._cache.reorder_cache(torch.tensor([self._rows[row] for row in rows]))
        self._rows = list(range(len(rows)))
        self.logits = self._network([[token] for token in tokens], self._cache)


class Tree:
    """Replies to many prompts, packed into one sequence in which a mask shows each token its own past.

    What prompts share is read once and stored once, and there is no padding. An ordinary batch would copy
    the shared context into every row, and copy that again at every step. `line` holds the first prompt.
    """

    def __init__(self, network: Network, line: Line, prompts: list[list[int]]) -> None:
        self._network, self._cache = network, line.cache
        self._positions = list(range(len(line.ids)))  # of each slot of the sequence
        self._lengths = [len(ids) for ids in prompts]
        slots = {(slot - 1, token): slot for slot, token in enumerate(line.ids)}  # by parent and token
        paths = {tuple(line.ids): self._positions[:]}
        tokens, owners = [], []
        for row, ids in enumerate(prompts):
            if tuple(ids) in paths:
                continue
            path = paths[tuple(ids)] = []
            for position, token in enumerate(ids):
                key = (path[-1] if path else -1, token)
                if key not in slots or position == len(ids) - 1:  # the last token is read for its logits
                    slots[key] = len(self._positions)
                    self._positions.append(position)
                    tokens.append(token)
                    owners.append(row)
                path.append(slots[key])
        self._sees = torch.zeros(len(prompts), len(self._positions), dtype=torch.bool)
        for row, ids in enumerate(prompts):
            self._sees[row, paths[tuple(ids)]] = True
        found = [line.logits]
        if tokens:
            last = [path[-1] - len(line.ids) for path in paths.values()][1:]
            found += self._read(tokens, self._sees[owners].tril(len(line.ids)), last)
        logits = dict(zip(paths, found, strict=True))
        self.logits = torch.stack([logits[tuple(ids)] for ids in prompts])

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        """Keep these rows, and give each its next token."""
        self._positions += [self._lengths[row] for row in rows]
        self._lengths = [self._lengths[row] + 1 for row in rows]
        self._sees = torch.cat([self._sees[rows], torch.eye(len(rows), dtype=torch.bool)], dim=1)
        self.logits = self._read(tokens, self._sees, list(range(len(rows))))

    def _read(self, tokens: list[int], sees: torch.Tensor, keep: list[int]) -> torch.Tensor:
        model = self._network.model
        every = torch.tensor(self._positions, device=model.device)
        new, sees, masks = every[-len(tokens) :], sees.to(model.device), {}
        for kind, window in self._network.windows.items():
            visible = sees if window is None else sees & (every > new[:, None] - window)
            mask = torch.zeros(visible.shape, dtype=model.dtype, device=model.device)
            masks[kind] = mask.masked_fill_(~visible, torch.finfo(model.dtype).min)[None, None]
        given = masks if len(masks) > 1 else masks.popitem()[1]
        return self._network([tokens], self._cache, keep, attention_mask=given, position_ids=new[None])
