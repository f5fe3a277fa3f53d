"""The parts of a transformer's layer that BERT and DeBERTa share, over the weights of either."""

from torch import Tensor, nn
from torch.nn import functional as F


def linear(layer: nn.Module, x: Tensor) -> Tensor:
    """Apply a linear layer, adding a LoRA update in place: peft's own forward copies the output thrice."""
    if not hasattr(layer, "lora_A"):
        return layer(x)
    down, up = layer.lora_A["default"], layer.lora_B["default"].weight * layer.scaling["default"]
    rows = x.flatten(0, -2)
    out = layer.base_layer(rows)
    return out.addmm_(down(rows), up.T.to(out.dtype)).unflatten(0, x.shape[:-1])


def heads(x: Tensor, attention: nn.Module, *projections: str) -> list[Tensor]:
    """Each named projection of `x`, as [heads, batch, length, head size]."""
    shape = (-1, attention.attention_head_size)
    projected = (linear(attention.get_submodule(name), x) for name in projections)
    return [each.unflatten(-1, shape).permute(2, 0, 1, 3).contiguous() for each in projected]


def match(query: Tensor, key: Tensor) -> Tensor:
    # Flattened, or the runtime merges the two transpositions of the keys into one that is ten times slower.
    return (query.flatten(0, 1) @ key.flatten(0, 1).mT).unflatten(0, query.shape[:2])


def finish(
    layer: nn.Module, x: Tensor, scores: Tensor, value: Tensor, padding: Tensor | None, keep: Tensor | None
) -> Tensor:
    """The layer's output, from its attention scores.

    `padding` is added to the scores. `keep` names the only positions to work out, if not all.
    """
    if padding is not None:
        scores = scores + padding.to(scores.dtype)
    if keep is not None:
        scores, x = scores.index_select(2, keep), x.index_select(1, keep)
    mixed = (scores.softmax(-1) @ value).permute(1, 2, 0, 3).flatten(2)
    x = layer.attention.output.LayerNorm(linear(layer.attention.output.dense, mixed) + x)
    inner = F.gelu(linear(layer.intermediate.dense, x))
    return layer.output.LayerNorm(linear(layer.output.dense, inner) + x)
