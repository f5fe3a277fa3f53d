"""A model's size, as far as its name tells: "SmolLM2-360M-Instruct", "llama3.2:1b"."""

import re

_SIZE = re.compile(r"(?<![a-z\d.])(\d+x)?(\d+(?:\.\d+)?)([mb])(?![a-z\d])", re.IGNORECASE)
_SMALLEST, _SMALL = 0.05, 2.0  # billions of parameters; a lower figure is the length of a context, as in "1M"


def is_small(name: str) -> bool:
    """Whether a model has under two billion parameters. Such a writer gets about half its sentences wrong."""
    billions = [
        float(number) / (1000 if unit in "mM" else 1) * int(experts[:-1] or 1)
        for experts, number, unit in _SIZE.findall(name)
    ]
    return _SMALLEST <= max(billions, default=0) < _SMALL
