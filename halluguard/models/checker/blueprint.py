"""A blueprint: the network's int8 graph for one base, with its weights left blank.

Exporting it takes torch, and filling it in does not. The default checker's folder holds the one for its base.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import onnxruntime

from halluguard.models.checker.weights import CheckerWeights
from halluguard.models.hub import Repository

GRAPH, BLANKS = "graph.onnx", "graph.json"
VERSION = 1  # raise it when the graph's inputs or blanks change, so that older blueprints are not used

_INT8_LIMIT = 64  # weights get 7 bits: with 8, sums overflow on x86 processors that lack VNNI


@dataclass(frozen=True, slots=True)
class Blueprint:
    base: str
    revision: str | None
    blanks: list[str]  # the tensors to fill in
    outliers: dict[str, list[int]]  # for each linear layer, the input channels that stay in floating point
    version: int = VERSION

    def save(self, folder: Path) -> None:
        (folder / BLANKS).write_text(json.dumps(asdict(self)) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: Path, base: Repository) -> "Blueprint | None":
        """The folder's blueprint, if it has one for this base."""
        try:
            found = cls(**json.loads((folder / BLANKS).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        fits = (found.base, found.revision, found.version) == (base.name, base.revision, VERSION)
        return found if fits and (folder / GRAPH).is_file() else None

    def fill(self, folder: Path, weights: CheckerWeights, target: Path) -> None:
        """Write the graph in `folder` to `target`, with its weights, and its constants worked out."""
        tensors: dict[str, np.ndarray] = {}
        for layer, outliers in self.outliers.items():
            parts = _linear_parts(weights.linear(layer), outliers)
            tensors |= {
                name: part for kind, part in parts.items() if (name := f"{layer}.{kind}") in self.blanks
            }
        tensors |= {name: weights.parameter(name) for name in self.blanks if name not in tensors}
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(tensor) for tensor in tensors.values()]
        options = onnxruntime.SessionOptions()
        options.add_external_initializers(list(tensors), values)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC  # for any CPU
        options.optimized_model_filepath = str(target / GRAPH)
        # A separate file is mapped on loading, where weights in the graph would be copied twice.
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        onnxruntime.InferenceSession(str(folder / GRAPH), options, providers=["CPUExecutionProvider"])


def _linear_parts(weight: np.ndarray, outliers: list[int]) -> dict[str, np.ndarray]:
    """The forms in which the graph may ask for a linear layer's weight. See `export.Int8Linear`."""
    peaks = np.abs(weight).max(axis=1)
    scales = np.where(peaks > 0, peaks / _INT8_LIMIT, np.float32(1))
    int8 = np.rint(weight / scales[:, None]).astype(np.int8)
    return {"weight": weight, "scales": scales, "int8": int8.T.copy(), "exact": weight[:, outliers].T.copy()}
