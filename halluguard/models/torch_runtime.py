"""The checker in torch, in padded batches. This is the runtime for CUDA and MPS."""

import torch

from halluguard.models.devices import best_dtype
from halluguard.models.network import Network, pad
from halluguard.models.pair import Tokens
from halluguard.models.runtime import Logits


class TorchRuntime:
    def __init__(self, network: Network, device: str) -> None:
        self._network, self._device = network.freeze(device, best_dtype(device)), device
        self._batch_size = 8 if device == "cpu" else 64

    def __call__(self, batch: list[Tokens], early_exit: float) -> list[Logits]:
        order = sorted(range(len(batch)), key=lambda index: len(batch[index].ids))
        results: dict[int, Logits] = {}
        for first in range(0, len(order), self._batch_size):
            members = order[first : first + self._batch_size]
            results.update(zip(members, self._run([batch[i] for i in members], early_exit), strict=True))
        return [results[index] for index in range(len(batch))]

    @torch.inference_mode()
    def _run(self, batch: list[Tokens], early_exit: float) -> list[Logits]:
        ids, marks = (tensor.to(self._device) for tensor in pad(batch))
        x = self._network.backbone.get_input_embeddings()(ids)
        rows, results = torch.arange(len(batch)), dict[int, Logits]()
        for stage in range(len(self._network.heads)):
            output = self._network.stage(stage, x, marks)
            found = zip(
                rows.tolist(), output.risk.tolist(), output.claim.tolist(), output.tokens.cpu(), strict=True
            )
            for row, risk, claim, tokens in found:
                early = results[row].early if stage else risk
                results[row] = Logits(risk, claim, tokens[: len(batch[row].ids)].numpy(), early)
            if not (stay := ~(output.risk < early_exit)).any():
                break
            rows, x, marks = rows[stay.cpu()], output.hidden[stay], marks[stay]
        return [results[row] for row in range(len(batch))]
