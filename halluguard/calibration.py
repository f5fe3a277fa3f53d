"""The calibration file: a threshold for one detector, and a map from its risk to a probability."""

import json
import math
import os
import re
from dataclasses import asdict, field, fields
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError
from pydantic.dataclasses import dataclass

from halluguard.errors import InputError
from halluguard.files import atomic

FORMAT = "halluguard-calibration"
VERSION = 1
MAX_BYTES = 2**20

_EDGE = 1e-6  # keeps the log-odds of 0 and 1 finite
_DEFAULT_CHECKER_0_2 = "support:5aae323f523fe822"
_AGAIN = "Run `halluguard calibrate` to write a new one."


def log_odds(risk: float) -> float:
    """The scale on which the probability map is a straight line."""
    risk = min(max(risk, _EDGE), 1 - _EDGE)
    return math.log(risk / (1 - risk))


_Number = Annotated[float, Field(strict=True, gt=-1e9, lt=1e9, allow_inf_nan=False)]


@dataclass(frozen=True, slots=True)
class Calibration:
    """A sentence is flagged when `apply(risk) >= threshold`."""

    detector: str  # the identity of the detector and weights that this was fitted for
    threshold: Annotated[_Number, Field(gt=0, le=1)]
    slope: Annotated[_Number, Field(gt=0)] = 1.0  # with `intercept`, Platt's map; the defaults change nothing
    intercept: _Number = 0.0
    fitted: dict[str, Any] = field(default_factory=dict)  # for people: the budget, and what was measured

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
        problem = "its fields are not those that `halluguard calibrate` writes"
        if version == VERSION and data.keys() == {entry.name for entry in fields(cls)}:
            try:
                return cls(**data)
            except ValidationError as error:
                problem = "`{loc[0]}`: {msg}".format_map(error.errors()[0])
        raise InputError(f"The calibration {path} is damaged: {problem}. {_AGAIN}")

    def require(self, identity: str) -> None:
        """Refuse any detector but the one that this was fitted for, and say how to refit it."""
        if identity == self.detector:
            return
        budget = re.match(r"(lose|catch) at \w+ ([\d.]+%)", str(self.fitted.get("budget")))
        options = f" --{budget[1]} {budget[2]}" if budget else ""
        if self.detector == _DEFAULT_CHECKER_0_2:
            cause = "the default checker of halluguard 0.2.0, whose risks were on another scale"
        else:
            cause = f'another detector, "{self.detector}"'
        raise InputError(
            f'The calibration was fitted for {cause}, and this detector is "{identity}". Refit it on the '
            f"same rows with `halluguard calibrate ROWS{options} --out FILE` and this detector's options, or "
            "leave it out to use the default threshold."
        )

    def to_dict(self) -> dict[str, Any]:
        """The file's content."""
        return {"format": FORMAT, "version": VERSION, **asdict(self)}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file in one step, so that a reader sees the old one or the new one, never a part."""
        with atomic(path) as draft:
            draft.write_text(json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n", encoding="utf-8")
