"""Turn a checker into what the CPU runs: an int8 ONNX graph, and the word embeddings.

Run as `python -m halluguard.models.checker.export CHECKER TARGET`, in a process of its own, so that the
application neither imports torch nor keeps the gigabytes that exporting takes.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from halluguard.errors import HalluguardError
from halluguard.models.checker.manifest import Manifest
from halluguard.models.checker.network import Network, pad
from halluguard.models.checker.onnx_runtime import EMBEDDINGS, GRAPH
from halluguard.models.checker.pair import Mark, Pair, PairTokenizer

_OUTLIERS = 16
_PREMISE = (
    "The Harbour Museum opened in 1987 and shows 4,200 objects. Admission is $12, but children under six "
    'go free. | name: Blue Door Cafe; outdoor seating: no; hours: 9:00-17:30. ... "We were not told," Okafor '
    "said on Tuesday, after the council voted to close the road. Mix the flour and water (about 300 ml), and "
    "let it rest. User: Can I bring my dog?"
)
_CLAIMS = ("It shows over 4,000 objects, and is free for small children.", "Yes, the cafe has a terrace!")


class _OutliersApart(nn.Module):
    """A linear layer whose few largest input channels stay in floating point.

    Some of DeBERTa's channels are a hundred times the size of the rest. With them inside, they set the int8
    scale, the others round to almost nothing, and the final hidden state is off by half its length.
    """

    def __init__(self, layer: nn.Linear, peaks: Tensor) -> None:
        super().__init__()
        self.layer, self.channels = layer, peaks.topk(_OUTLIERS).indices
        self.exact = layer.weight[:, self.channels].T.contiguous()
        self.rest = torch.ones_like(peaks).index_fill(0, self.channels, 0)

    @property
    def weight(self) -> Tensor:
        """T5 looks at its layers' dtype."""
        return self.layer.weight

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x * self.rest) + x.index_select(-1, self.channels) @ self.exact


class _Graph(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, x: Tensor, marks: Tensor, keep: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        output = self.network.read(x, marks, keep)
        return output.risk, output.claim, output.tokens


def export(checker: Path, target: Path) -> None:
    network, tokenize = Network.load(checker).freeze(), PairTokenizer(Manifest.load(checker).repository)
    known = bytes([Mark.EVIDENCE]) * len(_PREMISE)
    ids, marks = pad([tokenize(Pair(_PREMISE, c, known, bytes([Mark.CLAIM]) * len(c))) for c in _CLAIMS])
    _set_outliers_apart(network, ids, marks)
    words = network.backbone.get_input_embeddings()
    np.save(target / EMBEDDINGS, words.weight.half().numpy())
    length = {1: torch.export.Dim("length", min=3)}
    program = torch.onnx.export(
        _Graph(network).eval(),
        (words(ids[:1]), marks[:1], torch.arange(5)),
        input_names=["x", "marks", "keep"],
        dynamic_shapes=(length, length, {0: torch.export.Dim("kept")}),
        opset_version=20,
        verbose=False,
    )
    _quantise(program.model_proto, target / GRAPH)


def _set_outliers_apart(network: Network, ids: Tensor, marks: Tensor) -> None:
    """The large channels belong to the weights and hardly depend on the text, so one sample finds them."""
    layers = {layer: name for name, layer in network.backbone.named_modules() if isinstance(layer, nn.Linear)}
    peaks: dict[nn.Module, Tensor] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        peaks[layer] = inputs[0].abs().amax((0, 1))

    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    network(ids, marks)
    for hook in hooks:
        hook.remove()
    for layer, name in layers.items():
        if not name.endswith("attention.output.dense"):  # its input is an average, which has no outliers
            network.backbone.set_submodule(name, _OutliersApart(layer, peaks[layer]))


def _quantise(model: onnx.ModelProto, path: Path) -> None:
    """Weights get 7 bits: with 8, sums overflow on x86 processors that lack VNNI."""
    wide = {w.name for w in model.graph.initializer if len(w.dims) == 2 and min(w.dims) > _OUTLIERS}
    del model.graph.value_info[:]  # stale after the exporter's own rewrites; the quantiser infers it again
    quantize_dynamic(
        model,
        path,
        op_types_to_quantize=["MatMul"],
        nodes_to_quantize=[n.name for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in wide],
        per_channel=True,
        reduce_range=True,
        weight_type=QuantType.QInt8,
        use_external_data_format=True,  # mapped on loading, where weights in the graph would be copied twice
    )
    shutil.copymode(path, f"{path}.data")  # onnx makes it private, and other users may share the cache


if __name__ == "__main__":
    try:
        export(Path(sys.argv[1]), Path(sys.argv[2]))
    except HalluguardError as error:
        sys.exit(str(error))
