"""The calibration file: a threshold for one detector, and a map from its risk to a probability."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from halluguard.errors import InputError
from halluguard.files import atomic

FORMAT = "halluguard-calibration"
VERSION = 1
MAX_BYTES = 2**20

_EDGE = 1e-6  # keeps the log-odds of 0 and 1 finite
_AGAIN = "Run `halluguard calibrate` to write a new one."


def log_odds(risk: float) -> float:
    """The scale on which the probability map is a straight line."""
    risk = min(max(risk, _EDGE), 1 - _EDGE)
    return math.log(risk / (1 - risk))


@dataclass(frozen=True, slots=True)
class Calibration:
    """A sentence is flagged when `apply(risk) >= threshold`."""

    detector: str  # the identity of the detector and weights that this was fitted for
    threshold: float
    slope: float = 1.0  # with `intercept`, Platt's map; the defaults leave risk as it is
    intercept: float = 0.0
    fitted: Mapping[str, Any] = field(default_factory=dict)  # for people: the budget, and what was measured

    def __post_init__(self) -> None:
        if not isinstance(self.detector, str) or not isinstance(self.fitted, Mapping):
            raise InputError("`detector` must be a string, and `fitted` a mapping.")
        for name in ("threshold", "slope", "intercept"):
            if type(value := getattr(self, name)) not in (int, float) or not abs(value) < 1e9:
                raise InputError(f"`{name}` must be a finite number.")
        if not 0 < self.threshold <= 1 or self.slope <= 0:
            raise InputError("`threshold` must be above 0 and at most 1, and `slope` above 0.")

    @property
    def maps_risk(self) -> bool:
        """Whether there is a probability map, and not just a threshold."""
        return (self.slope, self.intercept) != (1, 0)

    def apply(self, risk: float) -> float:
        """Turn the detector's risk into a probability. The order of risks is kept."""
        if not self.maps_risk:
            return risk
        return (1 + math.tanh((self.slope * log_odds(risk) + self.intercept) / 2)) / 2

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file, and name what is wrong with one that is damaged or newer."""
        try:
            with open(path, "rb") as file:
                data = json.loads(file.read(MAX_BYTES))
        except OSError as error:
            raise InputError(f"Cannot read the calibration {path}: {error.strerror}. {_AGAIN}") from None
        except (ValueError, RecursionError):
            raise InputError(f"The calibration {path} is damaged: it is not JSON. {_AGAIN}") from None
        if not isinstance(data, dict) or data.pop("format", None) != FORMAT:
            raise InputError(f"{path} is not a halluguard calibration. {_AGAIN}")
        version = data.pop("version", None)
        if isinstance(version, int) and version > VERSION:
            raise InputError(
                f"The calibration {path} is from a newer halluguard: it has version {version}, and this one "
                f"reads version {VERSION}. Upgrade halluguard, or run `halluguard calibrate` again."
            )
        try:
            if version != VERSION or data.keys() != cls.__dataclass_fields__.keys():
                raise InputError("its fields are not those that `halluguard calibrate` writes.")
            return cls(**data)
        except InputError as error:
            raise InputError(f"The calibration {path} is damaged: {error} {_AGAIN}") from None

    def to_dict(self) -> dict[str, Any]:
        """The file's content."""
        return {"format": FORMAT, "version": VERSION, **asdict(self)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file in one step, so that a reader sees the old one or the new one, never a part."""
        with atomic(path) as draft:
            draft.write_text(json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n", encoding="utf-8")
