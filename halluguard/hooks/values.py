"""Checking the JSON in one reply: its structured output, and the arguments of its tool calls."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from halluguard.errors import HallucinationError
from halluguard.hooks.calls import Call, as_data, retries, swapped
from halluguard.hooks.options import tool_named
from halluguard.hooks.reports import joined, total
from halluguard.hooks.settings import Hook
from halluguard.report import Report, Usage
from halluguard.structured import retry_request, tool_error
from halluguard.text.split.splitter import split

_FENCE = re.compile(r"\A\s*```\w*|```\s*\Z")


@dataclass(slots=True)
class _Output:
    """Structured output as the reply holds it, and the report on the latest attempt at it."""

    tool: str | None  # None for the reply's text
    schema: Any
    written: Any
    report: Report


class Values:
    """The state of one reply. `inputs` are the keywords that `check_data` and `check_calls` share."""

    def __init__(self, hook: Hook, inputs: Mapping[str, Any]) -> None:
        self._hook, self._inputs = hook, inputs
        self._outputs: list[_Output] = []
        self._calls: list[Report] = []
        self._retries = 0
        self.refusals: dict[str, str] = {}

    @property
    def text(self) -> str | None:
        """The checked JSON, if the reply's text was structured output."""
        return next((output.report.text for output in self._outputs if output.tool is None), None)

    @property
    def edits_calls(self) -> bool:
        return any(o.tool and as_data(o.report.text) != as_data(o.written) for o in self._outputs)

    @property
    def unfit(self) -> bool:
        """Whether too little is left of some output to fit its schema."""
        return not all(output.report.text for output in self._outputs)

    @property
    def raises(self) -> bool:
        reports = [*self._calls, *(output.report for output in self._outputs)]
        return self._hook.guard.on_flag == "raise" and not all(report.ok for report in reports)

    def check_output(self, text: str, calls: Iterable[Call], schemas: Mapping[str | None, Any]) -> None:
        """`schemas` are by the name of a tool that carries output, and under None for the text."""
        written = [(None, unfenced(text)), *((call.name, call.arguments) for call in calls)]
        found = [(tool, value) for tool, value in written if tool in schemas and as_data(value) is not None]
        if not self._retries:
            self._outputs = [
                _Output(t, schemas[t], value, self._data(value, schemas[t])) for t, value in found
            ]
            return
        (output,) = self._outputs
        again = [value for tool, value in found if tool == output.tool]
        spent, report = output.report.usage, self._data(again[-1], output.schema) if again else None
        usage = total([spent, Usage(calls=1), report.usage if report else Usage()])
        output.report = replace(report if report and report.text else output.report, usage=usage)

    def retry(self) -> list[dict[str, str]]:
        """The messages that ask for the output again, if repair is to do that."""
        guard, reports = self._hook.guard, [output.report for output in self._outputs]
        if guard.on_flag != "repair" or len(reports) != 1 or reports[0].ok or self._retries == retries(guard):
            return []
        self._retries += 1
        return [
            {"role": "assistant", "content": reports[0].answer},
            {"role": "user", "content": retry_request(reports[0])},
        ]

    def check_calls(self, calls: Iterable[Call], options: Mapping[str, Any]) -> None:
        """Arguments that are no JSON are left to the framework, which cannot run such a call."""
        calls = [call for call in calls if call.name not in self._hook.exempt and as_data(call.arguments)]
        named = [(call.name, call.arguments) for call in calls]
        schemas = {name: tool_named(name, options) for name, _ in named}
        reports = self._hook.guard.check_calls(named, schemas=schemas, **self._inputs) if calls else []
        for call, report in zip(calls, reports, strict=True):
            if not report.text:
                self.refusals[call.id] = tool_error(report)
                if self._hook.on_refusal:
                    self._hook.on_refusal(call, self.refusals[call.id])
            if not self._hook.stops_calls:
                report = replace(report, sentences=tuple(replace(v, action="keep") for v in report.sentences))
            self._calls.append(report)

    def edited(self, data: Any) -> Any:
        for output in self._outputs:
            data = swapped(data, as_data(output.written), output.report.text) if output.tool else data
        return data

    def added_to(self, report: Report) -> Report:
        """One report on the whole reply. Each value is a further line of its `answer`."""
        for output in self._outputs:
            report = joined(report, output.report, output.report.text)
        for call in self._calls:
            report = joined(report, call, "")
        return report

    def _data(self, value: Any, schema: Any) -> Report:
        """An error waits until the application has been told of the whole reply."""
        try:
            return self._hook.guard.check_data(value, schema=schema, **self._inputs)
        except HallucinationError as error:
            return error.report


def lost_its_json(report: Report) -> bool:
    """Whether an answer had JSON among its prose, and none of that is shown."""
    had_fields = any(verdict.path is not None for verdict in report.sentences)
    return had_fields and not any(sentence.block == "json" for sentence in split(report.text))


def unfenced(text: str) -> str:
    return _FENCE.sub("", text).strip()
