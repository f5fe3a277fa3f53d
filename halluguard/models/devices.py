"""Where a model runs, and in what precision."""

import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


def best_device() -> str:
    """`cuda` or `cpu`; Apple's `mps` must be asked for. torch is slow to import, so it is asked last."""
    if not (shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()) or not find_spec("torch"):
        return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def best_dtype(device: str) -> "torch.dtype":
    """bfloat16 where the hardware computes in it. float16 is no substitute: T5 overflows."""
    import torch

    if device.startswith("cuda"):
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    elif device == "mps":
        native = torch.backends.mps.is_macos_or_newer(14, 0)
    else:
        native = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return torch.bfloat16 if native else torch.float32
