"""What a hook was given, and what one call says about itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from llama_index.core.instrumentation.dispatcher import active_instrument_tags

from halluguard import Guard, Report
from halluguard.hooks import KEY, CallSettings, OnReport, as_metadata


@dataclass(frozen=True, slots=True)
class Hook:
    """The options that the guarding hooks share."""

    guard: Guard
    redact: bool
    on_report: OnReport | None

    def deliver(self, report: Report, untouched: Iterable[str] = ()) -> dict[str, Any]:
        """Hand the whole report to the application, and return the form that may travel with the answer."""
        if self.on_report:
            self.on_report(report)
        return as_metadata(report, untouched, redact=self.redact)[KEY]


def call_settings(keyword: object = None) -> CallSettings:
    """The keyword `halluguard=`, or else the tag of that name, which reaches calls that take no keywords."""
    return CallSettings.read(active_instrument_tags.get().get(KEY) if keyword is None else keyword)
