"""The loop over a generator that it can send back: resample, clear the context, resume, or abstain."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from halluguard.engine.editor import unmarked
from halluguard.engine.events import Asking, Run, Write
from halluguard.engine.inputs import Inputs
from halluguard.engine.ledger import Entry
from halluguard.engine.loop import Loop, limit_length
from halluguard.engine.pipeline import Pipeline
from halluguard.errors import ModelError
from halluguard.models.generators.base import Generator, Prompt
from halluguard.policy import Policy
from halluguard.repair.attempt import Attempt
from halluguard.repair.limits import Limits
from halluguard.repair.prompting import answering
from halluguard.repair.repeats import Echo, SentenceHistory, shared
from halluguard.repair.rewriting import Rewriter
from halluguard.repair.transcript import Transcript
from halluguard.report import Stop, Verdict
from halluguard.review.reply import Opinion
from halluguard.text.sentence import Sentence
from halluguard.text.split.splitter import Piece, Splitter

_ON_TOPIC = 0.25  # the share of a late sentence's words that the question or the answer must have
_NOTHING = "The model wrote nothing. Check its name and its limit on tokens."


def generation(policy: Policy, inputs: Inputs, generator: Generator) -> Loop:
    """The loop over an answer that the guard has the generator write."""
    rewriter = Rewriter(generator, policy.repair, drops_repeats=False)  # `Generation` counts and drops them
    pipeline = Pipeline(policy, inputs, rewriter, max_calls=policy.repair.max_calls)
    return Loop("generate", pipeline, Generation(pipeline, generator, rewriter.history).read)


class Generation:
    """From a rejected sentence on, pieces are held back, so that a new attempt can replace them.

    A verified sentence releases them. The generator has then read text that the user will not, so it is
    restarted from what was shown.
    """

    def __init__(self, pipeline: Pipeline, generator: Generator, history: SentenceHistory) -> None:
        self._pipeline, self._generator = pipeline, generator
        self._policy, self._judge, self._meter = pipeline.policy, pipeline.judge, pipeline.meter
        self._ledger, self._history = pipeline.ledger, history
        self._calls_tool = pipeline.inputs.calls_tool
        self._repairs = self._judge.resamples = self._policy.on_flag == "repair"
        self._limits = Limits(self._policy.repair, self._meter)
        self._transcript = Transcript()
        self._held: list[Entry] = []
        self._opinions: dict[tuple[int, str], Opinion | None] = {}  # by start and text, in this attempt
        self._previous: deque[str] = deque(maxlen=4)  # what the detector knows of the answer
        self._length = 0  # of all that was written, which the report's offsets point into
        self._topic = ""  # once the model has come to its end: what a retry may speak of
        self._off_topic = False
        self._needs_restart = False  # the generator has read what the user will not
        self._expects_text = True  # nothing was written yet, or a cut left a sentence unfinished

    # Attempts: when to ask the generator again, and when to stop.

    def read(self) -> Run:
        evidence = self._pipeline.evidence
        messages = self._pipeline.inputs.messages or answering(evidence)
        try:
            yield from self._start(messages)
            self._judge.start(evidence)  # second, so that the model writes while the evidence is indexed
            while (stopped := (yield from self._read_attempt())) is None:
                self._limits.retries += 1
                self._limits.tokens += self._attempt.written
                yield from self._start(messages)
        except Exception:
            self._pipeline.stopped = "error"
            raise
        self._pipeline.stopped = stopped
        yield from self._release_held()

    def _start(self, messages: Sequence[Any]) -> Run:
        shown = unmarked(self._pipeline.text) + self._pipeline.editor.waiting
        prompt = Prompt(
            messages,
            (shown if self._repairs else self._transcript.text).rstrip(),
            self._limits.temperature if self._held else None,
            self._limits.tokens_left,
            logprobs=self._policy.detector.needs_logprobs,
            attempt=self._limits.retries,
        )
        self._attempt, self._opinions = Attempt(self._pipeline), {}
        self._meter.add(calls=1)
        yield Write(self._generator, prompt)

    def _read_attempt(self) -> Asking[Stop | None]:
        """Returns why the answer ends, or None if the generator is to start again."""
        attempt = self._attempt
        text = (yield from self._skip_echo()) if self._limits.retries else ""
        if text is None:
            return self._after_attempt(added=False)
        while text is not None or not attempt.cut:  # the sentence that a cut left unfinished is written again
            for piece in self._transcript.feed(text):
                restart = yield from self._consider(piece)
                if stopped := "finished" if self._off_topic else self._limits.reached():
                    yield from self._await_tool_call()
                    return stopped
                if restart and (yield from self._may_restart()):
                    self._transcript.leave(attempt.unread)
                    return None
            if text is None:
                break
            text = yield from attempt.read()
        return self._after_attempt(added=True)

    def _skip_echo(self) -> Asking[str | None]:
        """Read past any echo. Returns the new text's opening, or None if the attempt has none."""
        attempt, echo, rest = self._attempt, Echo(self._history), None
        while rest is None:
            text = yield from attempt.read()
            rest = "" if text is None and attempt.cut else echo.feed(text)
        if not rest.strip() or (echo.skipped and self._repeats_rejected_ending(rest)):
            return None
        attempt.tokens.take(echo.skipped)
        if echo.first is None or echo.first.place.series is None:
            # No item or row takes the place of the held ones, so they leave a mark.
            items = (n for n, each in enumerate(self._held, 1) if each.piece.place.series is not None)
            yield from self._release_held(max(items, default=0))
        for entry in self._held:
            self._ledger.drop(entry, "withdrawn")
        withdrawn, self._held, self._needs_restart = len(self._held), [], False
        if self._repairs and not echo.retold:
            self._pipeline.editor.forget_drops()
        return self._transcript.restart(withdrawn, rest, echo.first)

    def _repeats_rejected_ending(self, rest: str) -> bool:
        """Whether a model that started over came to the very ending that was rejected."""
        held = "".join(each.piece.source for each in self._held)
        return self._policy.repair.strategy == "following" and rest.split() == held.split()

    def _may_restart(self) -> Asking[bool]:
        attempt = self._attempt
        if self._limits.against_restart(attempt.written) or not self._judge.works:
            return False
        yield from self._await_tool_call()
        # This also reads the whole gap after the last piece, however the text was cut into chunks.
        goes_on = self._transcript.has_pending or (yield from attempt.has_more())
        if self._held and not goes_on:
            self._note_ending()
        wanted = bool(self._held) or goes_on
        # Reading on may have spent the last tokens. What was read is then all that there will be.
        return wanted and not self._calls_tool() and not self._limits.against_restart(attempt.written)

    def _await_tool_call(self) -> Run:
        """A call may follow the text, and would be lost with the stream."""
        if self._pipeline.inputs.tool_call:
            yield from self._attempt.read_to_end()

    def _after_attempt(self, *, added: bool) -> Stop | None:
        attempt = self._attempt
        if attempt.out_of_tokens:
            return "max_tokens"
        if attempt.cut:
            self._expects_text |= self._transcript.has_pending
            if self._calls_tool() or self._limits.against_another_try(attempt.written):
                raise attempt.cut
            return None
        rejected = any(each.verdict and not each.verdict.ok for each in self._held)
        # An attempt that adds nothing says that the answer is complete, unless there is no answer yet.
        resample = rejected and self._judge.works and (added or not self._pipeline.has_answer)
        if resample and self._policy.repair.strategy == "following":
            resample = not self._topic  # a rejected ending gets one more try
            self._note_ending()
        if self._calls_tool() or not (resample or self._expects_text):
            return "finished"
        stopped = self._limits.against_another_try(attempt.written)
        if stopped and self._expects_text:
            self._judge.failed(ModelError(_NOTHING), "Writing")
        return stopped

    def _note_ending(self) -> None:
        """A model that has said all it meant to, and is asked for more, turns to the rest of the sources."""
        self._topic = self._topic or f"{self._pipeline.evidence.prompt} {self._ledger.answer}"

    # Pieces: what to show, and what to hold back.

    def _consider(self, piece: Piece) -> Asking[bool]:
        """Judge a piece, and show it or hold it back. Returns whether that calls for a restart."""
        piece = self._placed(piece)
        sentence, words = piece.sentence, piece.source.split()
        self._expects_text &= not words
        if sentence:
            self._limits.words += len(words)
            self._judge.expect([sentence])
        scored = yield from self._pipeline.score(piece)
        if scored.doubtful and scored.verdict:
            scored.verdict = yield from self._reviewed(scored.verdict)
        entry = yield from self._pipeline.record(scored)
        if self._repairs and sentence and not entry.fields and (verdict := entry.verdict):
            if verdict.status == "supported" or verdict.action == "rewrite":
                return (yield from self._consider_verified(entry, sentence, verdict))
            if not verdict.ok:
                return self._reject(entry, sentence)
        in_block = sentence is not None and sentence.kind == "verbatim"
        if (self._held and not in_block) or not (sentence or piece.margin):
            self._hold(entry)
        else:
            yield from self._release_held()
            yield from self._accept(entry)
        return False

    def _reviewed(self, verdict: Verdict) -> Asking[Verdict]:
        """Later sentences are not scored until this one is decided, so all of them share its call."""
        review, text = self._pipeline.review, self._transcript.text
        shift = self._length - len(text)  # the report's offsets count withdrawn text too
        first = replace(verdict, start=verdict.start - shift, end=verdict.end - shift)
        if (first.start, first.text) not in self._opinions:
            text += self._transcript.pending + (yield from self._attempt.look_ahead(review.patience))
            splitter = Splitter()
            pieces = splitter.feed(text) + (splitter.close() if self._attempt.ended else [])
            later = [p.sentence for p in pieces if p.sentence and p.sentence.start >= first.end]
            items = [
                first,
                *(Verdict(s.start, s.end, s.text, "unchecked") for s in later if s.kind != "verbatim"),
            ]
            opinions = yield from review.opinions(items, text)
            self._opinions = {
                (item.start, item.text): each for item, each in zip(items, opinions, strict=True)
            }
        return review.applied(verdict, self._opinions[first.start, first.text])

    def _placed(self, piece: Piece) -> Piece:
        """The piece at its place among all that was written, and with no rejected sentence as context."""
        detector = self._policy.detector
        if detector.needs_logprobs:
            piece = self._attempt.tokens.attach(piece)
        start = self._length + len(piece.opening)
        self._length += len(piece.source)
        limit_length(self._length)
        if not (sentence := piece.sentence):
            return piece
        if detector.sequential:  # other detectors read a list item with its lead-in as written
            sentence = replace(
                sentence, lead_in=self._history.instead.get(sentence.lead_in, sentence.lead_in)
            )
        moved = replace(sentence, start=start, end=start + len(sentence.text), previous=tuple(self._previous))
        return replace(piece, sentence=moved)

    def _consider_verified(self, entry: Entry, sentence: Sentence, verdict: Verdict) -> Asking[bool]:
        piece, limits = entry.piece, self._limits
        self._needs_restart |= verdict.action == "rewrite"
        repaired = limits.retries > 0 or verdict.action == "rewrite"
        rejected = [each.piece for each in self._held if each.verdict and each.verdict.status != "no_claim"]
        if self._is_padding(sentence, verdict.shown):
            self._ledger.drop(entry, "padding")
            self._hold(entry)
            self._off_topic = True
            return False
        if self._history.repeats(sentence, verdict, reworded=repaired):
            limits.repeats += 1
            # A repeat is dropped only once repair has changed the answer, and a numbered step never is.
            if (repaired and piece.place.steps is None) or limits.repeats >= limits.repair.max_repeats:
                self._ledger.drop(entry, "repeated")
                self._hold(entry)
                return False
        elif self._pipeline.editor.orphans(verdict.shown, piece, rejected):
            self._ledger.drop(entry, "orphaned")
            return self._reject(entry, sentence)
        else:
            limits.drops = limits.repeats = 0
        yield from self._release_held()
        yield from self._accept(entry)
        return self._needs_restart

    def _is_padding(self, sentence: Sentence, text: str) -> bool:
        """An item is on the subject of its lead-in, and a row on that of its table."""
        if not self._topic or sentence.kind == "table_row":
            return False
        return all(shared(each, self._topic) < _ON_TOPIC for each in (sentence.lead_in, text))

    def _reject(self, entry: Entry, sentence: Sentence) -> bool:
        self._history.reject(sentence)
        self._hold(entry)
        self._limits.drops += 1
        self._needs_restart = True
        return self._policy.repair.strategy == "temperature"

    def _accept(self, entry: Entry) -> Run:
        verdict = entry.verdict
        if verdict and verdict.status != "passed_through":
            self._previous.append(verdict.shown)
        if entry.piece.sentence and not (verdict and verdict.status == "no_claim"):
            self._limits.fruitless = 0
        yield from self._pipeline.accept(entry)

    def _hold(self, entry: Entry) -> None:
        self._held.append(entry)
        if entry.piece.sentence and entry.verdict:
            self._history.withhold(entry.piece.sentence)

    def _release_held(self, count: int | None = None) -> Run:
        """Hand the held pieces, or the first few, to the editor."""
        waiting = self._held[:count]
        del self._held[:count]
        for entry in waiting:
            passes = entry.verdict is not None and entry.verdict.status == "no_claim"
            yield from (self._accept if passes else self._pipeline.release)(entry)
