"""The training objective, with CCHD's two constraints and their multipliers (arXiv 2606.08158)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from halluguard.models.checker.network import Network, Output
from halluguard.models.checker.pair import Mark
from halluguard.training.batches import UNKNOWN
from halluguard.training.settings import Level, Method, Settings

CONSTRAINTS = ("consistency", "label")
_CLAIM_WEIGHT = 0.3


def jeffreys(a: Tensor, b: Tensor) -> Tensor:
    """`KL(p || q) + KL(q || p)` between two Bernoulli distributions, from their logits."""
    return (a.sigmoid() - b.sigmoid()) * (a - b)


class Objective(nn.Module):
    """A network with its loss. Each training call also takes one ascent step on the multipliers."""

    multipliers: Tensor  # [view, constraint]

    def __init__(self, network: Network, settings: Settings, views: int) -> None:
        super().__init__()
        self.network, self.settings = network, settings
        self.register_buffer("multipliers", torch.zeros(views, len(CONSTRAINTS)))
        self.violations: list[
            Tensor
        ] = []  # of each step since the last log; NaN where a batch lacked the view

    def forward(self, ids: Tensor, marks: Tensor, **batch: Tensor) -> dict[str, Tensor]:
        output = self.network(ids, marks)
        loss = _supervised(output, batch)
        count, owners = len(batch["bad"]), batch["view_of"]
        if len(owners):
            original, view = output.risk[owners], output.risk[count:]
            label = _cross_entropy(view + batch["shift"][owners], batch["bad"][owners])
            if self.settings.level == Level.PREDICTION:
                consistency = jeffreys(original, view)
            else:
                vectors = (output.hidden.float() * (marks >= Mark.CLAIM)[..., None]).sum(1)
                consistency = 1 - F.cosine_similarity(vectors[owners], vectors[count:])
            if self.settings.method == Method.CCHD:
                loss = loss + self._lagrangian(torch.stack([consistency, label], -1), batch["view_number"])
            else:
                loss = loss + label.sum() / count
        return {"loss": loss * batch["weight"]}

    def _lagrangian(self, costs: Tensor, view_number: Tensor) -> Tensor:
        """`sum(lambda * (g - eps))`, after which `lambda = max(0, lambda + eta * (g - eps))`."""
        member = F.one_hot(view_number, len(self.multipliers)).T[..., None]
        counts = member.sum(1)
        bounds = costs.new_tensor([self.settings.consistency_bound, self.settings.label_bound])
        violation = ((member * costs).sum(1) / counts.clamp(min=1) - bounds) * (counts > 0)
        term = (self.multipliers.clone() * violation).sum()
        if self.training:
            self.multipliers.add_(self.settings.ascent_rate * violation.detach()).clamp_(min=0)
            self.violations.append(violation.detach().masked_fill(counts == 0, torch.nan))
        return term

    def state_dict(self, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """Only what training changes, which keeps a checkpoint small."""
        weights = {f"network.{name}": weight.detach() for name, weight in self.network.trained().items()}
        return {**weights, "multipliers": self.multipliers}

    def load_state_dict(self, state: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        """The weights that a checkpoint leaves out stay as they are."""
        return super().load_state_dict(super().state_dict() | state, *args, **kwargs)


def _supervised(output: Output, batch: dict[str, Tensor]) -> Tensor:
    """Cross-entropy on the original pairs: of the sentence, of its tokens, and of its making a claim."""
    count = len(batch["bad"])
    sentence = _cross_entropy(output.risk[:count] + batch["shift"], batch["bad"])
    known = (batch["token_labels"] != UNKNOWN).sum(-1).clamp(min=1)
    tokens = _cross_entropy(output.tokens[:count], batch["token_labels"]).sum(-1) / known
    return (
        sentence + tokens + _CLAIM_WEIGHT * _cross_entropy(output.claim[:count], batch["has_claim"])
    ).mean()


def _cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets.clamp(min=0), reduction="none") * (
        targets != UNKNOWN
    )
