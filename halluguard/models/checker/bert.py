"""A lean forward pass over the weights of a transformers BERT encoder, the student's base."""

import torch
from torch import Tensor, nn

from halluguard.models.checker.layers import finish, heads, match
from halluguard.models.checker.pair import Mark


def placed(embeddings: nn.Module, x: Tensor, marks: Tensor) -> Tensor:
    """Word embeddings with their positions, numbered as if the claim came first.

    That is where a cross-encoder has learned to find its query. Tokens past its window share the last place.
    """
    places = torch.arange(x.shape[1], device=x.device)
    in_claim = ((marks >= Mark.CLAIM).long().cumsum(-1) > 0) & (marks != Mark.PADDING)  # with the last token
    in_premise, counted = ~in_claim & (places > 0), in_claim.long().cumsum(-1)
    places = torch.where(in_premise, places + counted[:, -1:], counted)
    table = embeddings.position_embeddings
    x = x + table(places.clamp(max=table.num_embeddings - 1))
    return x + embeddings.token_type_embeddings(in_premise.long())


def run_layer(layer: nn.Module, x: Tensor, padding: Tensor | None, keep: Tensor | None) -> Tensor:
    """Advance `x`, [batch, length, hidden], by one layer."""
    attention = layer.attention.self
    query, key, value = heads(x, attention, "query", "key", "value")
    return finish(layer, x, match(query * attention.attention_head_size**-0.5, key), value, padding, keep)
