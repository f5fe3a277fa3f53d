"""The checker in torch, in padded batches. This is the runtime for CUDA and MPS."""

import torch

from halluguard.models.checker.network import Network, pad
from halluguard.models.checker.pair import Tokens
from halluguard.models.checker.runtime import Logits
from halluguard.models.devices import best_dtype


class TorchRuntime:
    def __init__(self, network: Network, device: str) -> None:
        self._network, self._device = network.freeze(device, best_dtype(device)), device
        self._batch_size = 8 if device == "cpu" else 64

    def __call__(self, batch: list[Tokens]) -> list[Logits]:
        order = sorted(range(len(batch)), key=lambda index: len(batch[index].ids))
        results: dict[int, Logits] = {}
        for first in range(0, len(order), self._batch_size):
            members = order[first : first + self._batch_size]
            results.update(zip(members, self._run([batch[i] for i in members]), strict=True))
        return [results[index] for index in range(len(batch))]

    @torch.inference_mode()
    def _run(self, batch: list[Tokens]) -> list[Logits]:
        ids, marks = (tensor.to(self._device) for tensor in pad(batch))
        output = self._network(ids, marks)
        found = zip(
            batch, output.risk.tolist(), output.claim.tolist(), output.tokens.cpu().numpy(), strict=True
        )
        return [Logits(risk, claim, tokens[: len(item.ids)]) for item, risk, claim, tokens in found]
