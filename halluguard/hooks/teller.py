"""The old way to follow an answer. It goes once every hook uses the exchange."""

from collections.abc import AsyncGenerator, Generator
from typing import Any

from halluguard.engine.drivers import off_loop
from halluguard.engine.streams import AsyncStream, Feed, Stream
from halluguard.errors import HallucinationError
from halluguard.guard import Guard
from halluguard.hooks.settings import OnReport, OnVerdict
from halluguard.models.generators import Chunk
from halluguard.report import Report


class Teller:
    """Hands one answer's verdicts to the application, each once its action is settled, and then its report.

    As a context manager, it does so too for an answer that ends in a `HallucinationError`.
    """

    def __init__(self, on_verdict: OnVerdict | None, on_report: OnReport | None) -> None:
        self._on_verdict, self._on_report = on_verdict, on_report
        self._told = self._seen = 0  # verdicts
        self._last_shown = 0

    def check(self, guard: Guard, whole: Chunk, **options: Any) -> Report:
        """Check a finished reply. Only a stream can carry its tokens."""
        if guard.detector.needs_logprobs:
            stream = guard.stream([whole], **options)
            for _ in self.follow(stream):
                pass
            return stream.report
        with self:
            report = guard.check(whole.text, **options)
        self.finish(report)
        return report

    def follow(self, stream: Stream) -> Generator[str, None, None]:
        """The stream's text, each piece after its verdict."""
        with self, stream:
            for text in stream:
                self.progress(stream)
                yield text
        self.finish(stream.report)

    async def afollow(self, stream: AsyncStream) -> AsyncGenerator[str, None]:
        """`follow`, with the application's functions off the event loop."""
        with self:
            async with stream:
                async for text in stream:
                    if self._on_verdict:
                        await off_loop(lambda: self.progress(stream))
                    yield text
        if self._on_verdict or self._on_report:
            await off_loop(lambda: self.finish(stream.report))

    def progress(self, source: Stream | AsyncStream | Feed) -> None:
        """Tell what is settled. A lead-in may yet be shown, and code may go on, until later text is shown."""
        verdicts, newest = source.verdicts, len(source.verdicts) - 1
        for index in range(self._seen, newest):
            self._seen = index + 1
            self._last_shown = index if verdicts[index].action != "drop" else self._last_shown
        while self._on_verdict and self._told <= newest:
            verdict = verdicts[self._told]
            waits = verdict.ok and verdict.action == "drop" and self._told >= self._last_shown
            if waits or (verdict.status == "passed_through" and self._told == newest):
                return
            if verdict.status == "passed_through":  # only the report has the whole of it
                verdict = source.report.sentences[self._told]
            self._told += 1
            self._on_verdict(verdict)

    def finish(self, report: Report) -> None:
        if self._on_verdict:
            for verdict in report.sentences[self._told :]:
                self._on_verdict(verdict)
        if self._on_report:
            self._on_report(report)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, HallucinationError):
            self.finish(error.report)
