"""What a hook was given, and what one call says about itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from llama_index.core.instrumentation.dispatcher import active_instrument_tags

from halluguard import Guard, Report
from halluguard.hooks import KEY, CallSettings, OnReport, OnVerdict, Teller, as_metadata, require_functions


@dataclass(frozen=True, slots=True)
class Hook:
    """The options that the guarding hooks share."""

    guard: Guard
    redact: bool = True
    on_verdict: OnVerdict | None = None
    on_report: OnReport | None = None

    def __post_init__(self) -> None:
        require_functions(on_verdict=self.on_verdict, on_report=self.on_report)

    def teller(self) -> Teller:
        """For one answer."""
        return Teller(self.on_verdict, self.on_report)

    def metadata(self, report: Report, untouched: Iterable[str] = ()) -> dict[str, Any]:
        """The report in the form that may travel with the answer."""
        return as_metadata(report, untouched, redact=self.redact)[KEY]


def call_settings(keyword: object = None) -> CallSettings:
    """The keyword `halluguard=`, or else the tag of that name, which reaches calls that take no keywords."""
    return CallSettings.read(active_instrument_tags.get().get(KEY) if keyword is None else keyword)
