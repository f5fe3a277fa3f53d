"""Export the network as a blueprint, with torch.

    python -m halluguard.models.checker.export CHECKER

Run it on the default checker's folder after a change to the network. For another base, halluguard runs it by
itself, in a process of its own, so that the application neither imports torch nor keeps its gigabytes.
"""

import os
import sys
import threading
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from halluguard.errors import HalluguardError
from halluguard.models.checker.blueprint import GRAPH, Blueprint
from halluguard.models.checker.manifest import Manifest
from halluguard.models.checker.network import Network, pad
from halluguard.models.checker.pair import Mark, Pair, PairTokenizer
from halluguard.models.hub import Repository

_OUTLIERS = 16
_PREMISE = (
    "The Harbour Museum opened in 1987 and shows 4,200 objects. Admission is $12, but children under six "
    'go free. | name: Blue Door Cafe; outdoor seating: no; hours: 9:00-17:30. ... "We were not told," Okafor '
    "said on Tuesday, after the council voted to close the road. Mix the flour and water (about 300 ml), and "
    "let it rest. User: Can I bring my dog?"
)
_CLAIMS = ("It shows over 4,000 objects, and is free for small children.", "Yes, the cafe has a terrace!")


class Int8Linear(nn.Module):
    """A linear layer in int8, whose few largest input channels stay in floating point.

    Some of DeBERTa's channels are a hundred times the size of the rest. With them inside, they set the int8
    scale, the others round to almost nothing, and the final hidden state is off by half its length.
    """

    def __init__(self, layer: nn.Linear, outliers: list[int]) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias
        self.int8 = nn.Buffer(torch.empty(layer.in_features, layer.out_features, dtype=torch.int8))
        self.scales = nn.Buffer(torch.empty(layer.out_features))
        self.exact = nn.Buffer(torch.empty(len(outliers), layer.out_features))
        self.outliers = torch.tensor(outliers, dtype=torch.long)
        self.rest = torch.ones(layer.in_features).index_fill(0, self.outliers, 0)

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 2:  # no text, but DeBERTa's table of distances: a constant, which is worked out exactly
            return F.linear(x, self.weight, self.bias)
        rows = x.flatten(0, 1)
        # Two steps, so that the layers which read the same input share the first.
        small, scale, zero = torch.onnx.ops.symbolic_multi_out(
            "DynamicQuantizeLinear",
            (rows * self.rest if len(self.outliers) else rows,),
            dtypes=(torch.uint8, x.dtype, torch.uint8),
            shapes=(rows.shape, (), ()),
        )
        out = torch.onnx.ops.symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (small, self.int8, scale, self.scales, zero, None, self.bias),
            dtype=x.dtype,
            shape=(rows.shape[0], len(self.scales)),
            version=1,
        )
        if len(self.outliers):
            out = torch.addmm(out, rows.index_select(1, self.outliers), self.exact)
        return out.unflatten(0, x.shape[:2])


class _Graph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor, marks: Tensor, keep: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        output = self.network.read(x, marks, keep)
        return output.risk, output.claim, output.tokens


def export(base: Repository, target: Path) -> None:
    """Write the blueprint that serves every checker on this base."""
    network = Network(Manifest(base.name, base.revision, rank=0)).requires_grad_(False).eval()
    known, tokenize = bytes([Mark.EVIDENCE]) * len(_PREMISE), PairTokenizer(base)
    ids, marks = pad([tokenize(Pair(_PREMISE, c, known, bytes([Mark.CLAIM]) * len(c))) for c in _CLAIMS])
    outliers = _find_outliers(network, ids, marks)
    for name, channels in outliers.items():
        network.set_submodule(name, Int8Linear(network.get_submodule(name), channels))
    length = {1: torch.export.Dim("length", min=3)}
    program = torch.onnx.export(
        _Graph(network).eval(),
        (network.backbone.get_input_embeddings()(ids[:1]), marks[:1], torch.arange(5)),
        input_names=["x", "marks", "keep"],
        output_names=["risk", "claim", "tokens"],
        dynamic_shapes=(length, length, {0: torch.export.Dim("kept")}),
        opset_version=20,
        optimize=False,  # it would fold this base's weights into new constants
        verbose=False,
    )
    model, blanks = _without_weights(program, set(network.state_dict()))
    (target / GRAPH).write_bytes(model.SerializeToString())
    Blueprint(base.name, base.revision, blanks, outliers).save(target)


def _find_outliers(network: Network, ids: Tensor, marks: Tensor) -> dict[str, list[int]]:
    """The large channels belong to the base, and hardly depend on the text or on training."""
    layers = network.backbone.named_modules(prefix="backbone")
    names = {layer: name for name, layer in layers if isinstance(layer, nn.Linear)}
    found = {}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        is_average = names[layer].endswith("attention.output.dense")  # which has no outliers
        largest = inputs[0].abs().flatten(0, -2).amax(0).topk(0 if is_average else _OUTLIERS)
        found[names[layer]] = sorted(largest.indices.tolist())

    hooks = [layer.register_forward_pre_hook(note) for layer in names]
    network(ids, marks)  # a layer that also projects the distances reads the text last
    for hook in hooks:
        hook.remove()
    return found


def _without_weights(program: Any, names: set[str]) -> tuple[onnx.ModelProto, list[str]]:
    """The optimised graph, and its blanks. The optimiser sees them as inputs, so it leaves them alone."""
    graph = program.model.graph
    for name in names:
        if (value := graph.initializers.pop(f"network.{name}", None)) is not None:
            value.name, value.const_value = name, None
            graph.inputs.append(value)
    program.optimize()
    model = program.model_proto
    used = {name for node in model.graph.node for name in node.input}
    blanks = [value for value in model.graph.input if value.name in names & used]
    for value in blanks:
        kind = value.type.tensor_type
        blank = model.graph.initializer.add(name=value.name, data_type=kind.elem_type)
        blank.dims.extend(size.dim_value for size in kind.shape.dim)
        blank.data_location = onnx.TensorProto.EXTERNAL
        blank.external_data.add(key="location", value="blank")
    blank_names = sorted(value.name for value in blanks)
    del model.graph.input[3:], model.graph.value_info[:]
    for part in (
        model.graph,
        *model.graph.node,
        *model.graph.input,
        *model.graph.output,
        *model.graph.initializer,
    ):
        del part.metadata_props[:]  # stack traces, with this machine's paths
    return model, blank_names


def _exit_with_parent() -> None:
    """Standard input is a pipe from the parent, which closes however the parent ends."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    checker, *others = map(Path, sys.argv[1:])
    if others:
        threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        export(Manifest.load(checker).repository, others[0] if others else checker)
    except HalluguardError as error:
        sys.exit(str(error))
