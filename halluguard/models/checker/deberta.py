"""A lean forward pass over the weights of a transformers DeBERTa-v3 encoder.

It gives the library's result, and exists for speed: it scores only the distances that occur, reads them
off by reshaping where the library gathers, and lets their projections be worked out once.
"""

import torch
from torch import Tensor, nn
from transformers.models.deberta_v2.modeling_deberta_v2 import make_log_bucket_position

from halluguard.models.checker.layers import finish, heads, linear, match

Positions = tuple[Tensor, Tensor]
"""One layer's keys and queries for each bucket of distances: two of [heads, buckets, head size]."""


def positions(encoder: nn.Module, layer: nn.Module) -> Positions:
    """Project the embeddings of distances. Once the weights are fixed, so is the result."""
    attention, table = layer.attention.self, encoder.get_rel_embedding()
    keys, queries = (
        linear(projection, table).unflatten(-1, (attention.num_attention_heads, -1)).transpose(0, 1)
        for projection in (attention.key_proj, attention.query_proj)
    )
    return keys.contiguous(), (queries * _scale(attention)).contiguous()


def buckets(encoder: nn.Module, x: Tensor) -> Tensor:
    """The bucket of each distance from `length - 1` down to `-length`, and below them, of its opposite."""
    distances = x.shape[1] - 1 - torch.arange(2 * x.shape[1], device=x.device)
    middle = encoder.position_buckets
    signed = make_log_bucket_position(distances, middle, encoder.max_relative_positions).long()
    return (torch.stack([signed, -signed]) + middle).clamp(0, 2 * middle - 1)


def _scale(attention: nn.Module) -> float:
    return (3 * attention.attention_head_size) ** -0.5


def _by_distance(states: Tensor, table: Tensor) -> Tensor:
    """Score each state against its distance to each token. Row i is a window that slides left with i."""
    heads, batch, length, size = states.shape
    scores = (states.reshape(heads, -1, size) @ table.mT).reshape(heads, batch, -1)
    windows = scores[..., length - 1 : length - 1 + length * (2 * length - 1)]
    return windows.reshape(heads, batch, length, -1)[..., :length]


def run_layer(
    layer: nn.Module, x: Tensor, table: Positions, rows: Tensor, padding: Tensor | None, keep: Tensor | None
) -> Tensor:
    """Advance `x`, [batch, length, hidden], by one layer."""
    attention = layer.attention.self
    query, key, value = heads(x, attention, "query_proj", "key_proj", "value_proj")
    query = query * _scale(attention)
    scores = match(query, key) + _by_distance(query, table[0].index_select(1, rows[0]))
    scores = scores + _by_distance(key, table[1].index_select(1, rows[1])).mT
    return finish(layer, x, scores, value, padding, keep)
