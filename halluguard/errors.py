"""Every error that halluguard raises. Each message names the cause and the fix."""

from halluguard.report import Report


class HalluguardError(Exception):
    """Base of every error of ours."""


class InputError(HalluguardError, ValueError):
    """An argument, a row or a file cannot be used as given."""


class ModelError(HalluguardError):
    """A model could not be loaded or run."""


class HallucinationError(HalluguardError):
    """A sentence did not pass under `on_flag="raise"`, or a field could not be left out.

    The message gives only offsets and paths, as errors end up in logs. The rest is in `report`.
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report)  # as the one argument, so that the error survives copying between processes
        self.report = report

    def __str__(self) -> str:
        if paths := list(dict.fromkeys(s.path for s in self.report.sentences if s.path and not s.ok)):
            return (
                f"These fields did not pass: {', '.join(map(repr, paths[:20]))}. This error's `report` "
                'says why. Under `on_flag="drop"`, a bad value becomes null if its schema allows that.'
            )
        found = [f"{s.status} at characters {s.start}-{s.end}" for s in self.report.sentences if not s.ok]
        return (
            f"The answer did not pass: a sentence is {found[0] if found else 'unchecked'}. This error's "
            '`report` says why. To withhold such sentences and carry on, use `on_flag="drop"`.'
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"
