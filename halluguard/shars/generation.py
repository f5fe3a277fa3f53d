"""The loop over a generator that it can send back: resample, clear the context, resume, or abstain."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from halluguard.editing import ORPHANED, unmarked
from halluguard.errors import ModelError
from halluguard.evidence.passages import Evidence
from halluguard.models.generators.base import Generator, Prompt
from halluguard.policy import Policy
from halluguard.report import Stop, Verdict
from halluguard.shars.loop import Loop, limit_length
from halluguard.shars.meter import Meter
from halluguard.shars.prompting import answering
from halluguard.shars.repeats import Echo, Said
from halluguard.shars.requests import Asking, Run, Write
from halluguard.shars.take import Take
from halluguard.shars.transcript import Transcript
from halluguard.text.splitter import Piece

_TEMPERATURES = (0.7, 0.8, 0.9, 1.0)
_FRUITLESS = 3  # takes in a row that may end, or be cut, with nothing new to show
_WITHDRAWN = "It was written after a rejected sentence, and the model was sent back."
_REPEATED = "It repeats what was already said."
_NOTHING = "The model wrote nothing. Check its name and its limit on tokens."


class Generation(Loop):
    """From a rejected sentence on, pieces are *in doubt*: they wait, and a new take can replace them.

    A verified sentence ends the doubt. The generator has then read text that the user will not, so it is
    restarted from what was shown.
    """

    _generator: Generator

    def __init__(
        self,
        policy: Policy,
        messages: Sequence[Any] | None,
        context: object,
        prompt: str | None,
        tool_call: bool | Callable[[], bool],
        generator: Generator,
    ) -> None:
        super().__init__(policy, None, context, prompt, tool_call, generator)
        self._operation, self._messages, self._repair = "generate", messages, policy.repair
        self._meter = Meter(policy.repair.max_calls)
        self._transcript, self._said = Transcript(), Said()
        self._doubted: list[tuple[Piece, int | None, Verdict | None]] = []
        self._context_sentences: deque[str] = deque(maxlen=4)  # what the detector knows of the answer
        self._length = 0  # of all that was written, which the report's offsets point into
        self._written = self._retries = 0  # tokens and takes, in the whole answer
        self._drops = self._repeats = self._fruitless = 0  # in a row
        self._dirty = False  # the generator has read what the user will not
        self._expects_text = True

    def _read(self, evidence: Evidence) -> Run:
        messages = answering(evidence) if self._messages is None else self._messages
        try:
            yield from self._start(messages)
            self._judge.start(evidence)  # after that, so that the model is already at work
            while (stopped := (yield from self._read_take())) is None:
                self._retries += 1
                self._written += self._take.written
                yield from self._start(messages)
        except Exception:
            self._stopped = "error"
            raise
        self._stopped = stopped
        yield from self._end_doubt()

    def _start(self, messages: Sequence[Any]) -> Run:
        repairs, budget = self._policy.on_flag == "repair", self._repair.max_tokens
        prefix = unmarked("".join(self._shown)) + self._editor.waiting if repairs else self._transcript.text
        hotter = _TEMPERATURES[min(max(self._drops - 1, 0), len(_TEMPERATURES) - 1)]
        prompt = Prompt(
            messages,
            prefix.rstrip(),
            hotter if self._doubted else None,
            budget and budget - self._written,
            logprobs=self._policy.detector.needs_logprobs,
            attempt=self._retries,
        )
        self._take = Take(self._meter)
        self._meter.add(calls=1)
        yield Write(self._generator, prompt)

    def _read_take(self) -> Asking[Stop | None]:
        """Returns why the answer ends, or None if the generator is to start again."""
        take = self._take
        text = (yield from self._rejoin()) if self._retries else ""
        added = text is not None
        while text is not None:
            text = text or (yield from take.read())
            if text is None and take.cut:
                break  # the unfinished sentence is written again
            for piece in self._transcript.feed(text):
                restart = yield from self._consider(piece)
                if stopped := self._limit_reached():
                    yield from self._await_tool_call()
                    return stopped
                if restart and (yield from self._may_restart(if_more=not self._doubted)):
                    return None
            text = text and ""
        return self._after_take(added)

    def _rejoin(self) -> Asking[str | None]:
        """Read past any echo. Returns the new text's opening, or None if the take has none."""
        take, echo, rest = self._take, Echo(self._said), None
        while rest is None:
            text = yield from take.read()
            rest = "" if text is None and take.cut else echo.feed(text)
        if not rest.strip():
            return None
        take.tokens.take(echo.skipped)
        is_step = echo.first is not None and echo.first.place.steps is not None
        if not is_step and any(piece.place.steps is not None for piece, _, _ in self._doubted):
            yield from self._end_doubt(keep_tail=False)  # no step takes their place, so they leave a mark
        withdrawn, self._doubted, self._dirty = len(self._doubted), [], False
        if self._policy.on_flag == "repair":
            self._editor.forget_drops()
        return self._transcript.restart(withdrawn, rest, echo.first)

    def _consider(self, piece: Piece) -> Asking[bool]:
        """Judge a piece, and show it or hold it in doubt. Returns whether that calls for a restart."""
        piece = self._placed(piece)
        self._expects_text &= not piece.source.strip()
        if piece.sentence and not piece.continues:
            self._judge.expect([piece.sentence])
        index = yield from self._judged(piece)
        verdict = None if index is None else self.verdicts[index]
        if self._policy.on_flag == "repair" and index is not None and verdict and piece.sentence:
            if verdict.status == "supported" or verdict.action == "rewrite":
                return (yield from self._verified(piece, index, verdict))
            if not verdict.ok:
                return self._reject(piece, index)
        in_block = piece.sentence is not None and piece.sentence.kind == "verbatim"
        if (self._doubted and not in_block) or not (piece.sentence or piece.margin):
            self._doubt(piece, index, _WITHDRAWN)
        else:
            yield from self._end_doubt()
            yield from self._accept(piece, index)
        return False

    def _placed(self, piece: Piece) -> Piece:
        """The piece at its place among all that was written, and with no rejected sentence as context."""
        if self._policy.detector.needs_logprobs:
            piece = self._take.tokens.attach(piece)
        start = self._length + len(piece.opening)
        self._length += len(piece.source)
        limit_length(self._length)
        if not (sentence := piece.sentence):
            return piece
        previous = tuple(self._context_sentences)
        moved = replace(sentence, start=start, end=start + len(sentence.text), previous=previous)
        return replace(piece, sentence=moved)

    def _verified(self, piece: Piece, index: int, verdict: Verdict) -> Asking[bool]:
        assert piece.sentence
        shown, ours = replace(piece.sentence, text=verdict.shown), bool(self._retries or verdict.rewrites)
        if self._said.repeats(shown, reworded=ours):
            self._repeats += 1
            # Until we meddle, a repeat is the model's own choice. So is a step that is taken twice.
            if (ours and piece.place.steps is None) or self._repeats >= self._repair.max_repeats:
                self.verdicts[index] = replace(verdict, action="drop", reason=_REPEATED)
                self._doubt(piece, index, _REPEATED)
                return False
        elif self._editor.orphans(shown.text, piece, self._rejected()):
            self.verdicts[index] = replace(verdict, action="drop", reason=ORPHANED)
            return self._reject(piece, index)
        else:
            self._drops = self._repeats = self._fruitless = 0
        yield from self._end_doubt()
        yield from self._accept(piece, index)
        if verdict.rewrites:
            self._said.keep(shown)
            self._dirty = True
        return self._dirty

    def _rejected(self) -> list[Piece]:
        return [piece for piece, _, verdict in self._doubted if verdict and verdict.status != "no_claim"]

    def _reject(self, piece: Piece, index: int) -> bool:
        assert piece.sentence
        self._said.reject(piece.sentence)
        self._doubt(piece, index, _WITHDRAWN)
        self._drops += 1
        self._dirty = True
        return self._repair.strategy == "temperature"

    def _accept(self, piece: Piece, index: int | None) -> Run:
        if piece.sentence:
            self._said.keep(piece.sentence)
        if index is not None and self.verdicts[index].status != "passed_through":
            self._context_sentences.append(self.verdicts[index].shown)
        yield from self._release(piece, index)

    def _doubt(self, piece: Piece, index: int | None, reason: str) -> None:
        verdict = None if index is None else self.verdicts[index]
        self._doubted.append((piece, index, verdict))
        if index is not None and verdict:
            self.verdicts[index] = replace(verdict, action="drop", reason=verdict.reason or reason)

    def _end_doubt(self, *, keep_tail: bool = True) -> Run:
        """Hand the waiting pieces to the editor, as if they had never been in doubt."""
        count = len(self._doubted)
        while not keep_tail and self._doubted[count - 1][0].place.steps is None:
            count -= 1
        settled, self._doubted = self._doubted[:count], self._doubted[count:]
        for piece, index, verdict in settled:
            if index is not None and verdict:
                self.verdicts[index] = verdict
            passes = verdict is not None and verdict.status == "no_claim"
            yield from (self._accept if passes else self._release)(piece, index)

    def _limit_reached(self) -> Stop | None:
        if self._meter.exhausted:
            return "max_calls"
        if self._drops >= self._repair.max_drops:
            return "max_drops"
        return "max_repeats" if self._repeats >= self._repair.max_repeats else None

    def _no_restart(self) -> Stop | None:
        """Why the generator cannot be asked again."""
        repair, spent = self._repair, self._written + self._take.written
        if repair.max_tokens is not None and spent >= repair.max_tokens:
            return "max_tokens"
        if self._retries >= repair.max_retries:
            return "max_retries"
        return "max_calls" if self._meter.usage.calls >= repair.max_calls else None

    def _may_restart(self, *, if_more: bool) -> Asking[bool]:
        if self._no_restart() or not self._judge.works:
            return False
        yield from self._await_tool_call()
        if self._calls_tool():
            return False
        return not if_more or self._transcript.has_pending or (yield from self._take.has_more())

    def _await_tool_call(self) -> Run:
        """A call may follow the text, and would be lost with the stream."""
        if self._tool_call:
            yield from self._take.read_to_end()

    def _after_take(self, added: bool) -> Stop | None:
        take = self._take
        if take.out_of_tokens:
            return "max_tokens"
        self._expects_text |= take.cut is not None and self._transcript.has_pending
        rejected = any(verdict and not verdict.ok for _, _, verdict in self._doubted)
        # A take that adds nothing says that the answer is complete, unless there is no answer yet.
        resample = rejected and self._judge.works and (added or not self._has_answer())
        if not take.cut and (self._calls_tool() or not (resample or self._expects_text)):
            return "finished"
        self._fruitless += 1
        stopped = "max_retries" if self._fruitless > _FRUITLESS else self._no_restart()
        if stopped and take.cut:
            raise take.cut
        if stopped and self._expects_text:
            self._judge.failed(ModelError(_NOTHING), "Writing")
        return stopped
