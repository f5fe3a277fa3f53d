"""The exchange, under the smallest framework there is: its chunks are lists of parts."""

import asyncio
import itertools
import json
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from halluguard import Guard, HallucinationError, Repair
from halluguard.hooks import CallSettings, Citation, Copy, Exchange, Hook, Other, Source, Text, refusals
from halluguard.hooks.calls import swapped
from halluguard.models.generators import Chunk, Prompt
from halluguard.testing import ScriptedDetector, ScriptedGenerator, ScriptedReviewer

ASK = [{"role": "system", "content": "Returns take 30 days."}, {"role": "user", "content": "Terms?"}]
GOOD, BAD, FREE = "Returns take 30 days.", "The fee is ZEBRA.", "Delivery is free."
SEARCH = Other("search", "server_tool_use")


class Plain(Exchange):
    def __init__(self, *attempts, guard=None, model=None, call=None, **listeners):
        guard = guard or Guard(detector=ScriptedDetector("ZEBRA"))
        super().__init__(Hook(guard, **listeners), ASK, call, model)
        self.attempts, self.prompts = list(attempts), []

    def send(self, prompt):
        self.prompts.append(prompt)
        if isinstance(parts := self.attempts.pop(0) if self.attempts else [], Exception):
            raise parts
        yield from ([part] for part in parts)

    async def asend(self, prompt):
        for reply in self.send(prompt):
            yield reply

    def read(self, reply):
        return reply

    def release(self, parts):
        return parts

    def finish(self, parts, report):
        self.report = report
        return parts


async def _gathered(exchange):
    return [part async for parts in exchange.astream() for part in parts]


WAYS = {
    "run": Exchange.run,
    "arun": lambda exchange: asyncio.run(exchange.arun()),
    "stream": lambda exchange: list(itertools.chain(*exchange.stream())),
    "astream": lambda exchange: asyncio.run(_gathered(exchange)),
}
every_way = pytest.mark.parametrize("run", WAYS.values(), ids=WAYS)


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=50)
@given(JSON)
def test_arguments_are_swapped_in_each_form_and_all_else_stays(other):
    old, new = {"dose": 4711}, {"dose": None}

    def reply(arguments):
        return ("content", [{"input": arguments, "more": other}, {"arguments": json.dumps(arguments)}])

    assert swapped(reply(old), old, json.dumps(new)) == reply(new)


def blocks(parts):
    found = defaultdict(str)
    for part in parts:
        if isinstance(part, Text):
            found[part.block] += part.text
    return found


def citations(parts):
    return [part for part in parts if isinstance(part, Citation)]


@every_way
def test_each_kept_sentence_keeps_its_block_and_its_own_citations(run):
    reply = [Citation("a", 0), Text(BAD, 0), Text(" ", 1), Citation("b", 2), Text(GOOD, 2)]
    reply += [Text(" Delivery ", 3), Text("is free", 4), Citation("c", 4), Text(".", 5), Copy(BAD)]
    parts = run(Plain(reply))
    assert blocks(parts) == {2: GOOD, 3: " Delivery ", 4: "is free", 5: "."}
    assert citations(parts) == [Citation("b", 2), Citation("c", 4)]
    assert "ZEBRA" not in repr(parts)


@every_way
def test_a_citation_with_offsets_moves_with_its_text(run):
    text = f"{GOOD} {BAD} {FREE}"
    spans = [(text.index(each), text.index(each) + len(each)) for each in (GOOD, BAD, FREE)]
    spans += [(end, end) for _, end in spans] + [(0, len(text))]
    parts = run(Plain([Text(text, "m"), *(Citation(n, "m", span) for n, span in enumerate(spans))]))
    assert blocks(parts) == {"m": f"{GOOD} {FREE}"}
    assert {c.data: c.span for c in citations(parts)} == {0: (0, 21), 2: (22, 39), 3: (21, 21), 5: (39, 39)}


@every_way
def test_no_sentence_runs_across_a_tool_that_the_provider_ran(run):
    parts = run(exchange := Plain([Text("The fee is ZEBRA", 0), SEARCH, Text(GOOD, 2)]))
    assert parts == [SEARCH, Text(GOOD, 2)]
    assert [verdict.text for verdict in exchange.report.sentences] == ["The fee is ZEBRA", GOOD]


@every_way
def test_the_fallback_goes_into_the_last_block_and_cites_nothing(run):
    guard = Guard(detector=ScriptedDetector("ZEBRA"), fallback="Ask us.")
    parts = run(Plain([Text(BAD, 0), SEARCH, Citation("a", 2), Text(BAD, 2)], guard=guard))
    assert parts == [SEARCH, Text("Ask us.", 2)]


@every_way
def test_results_of_the_providers_tools_are_evidence_from_when_they_arrive(run):
    def unsupported(sentence, evidence):
        return float(all(sentence.text not in passage.text for passage in evidence.passages))

    found = Source({"type": "file_search_call", "id": "fs", "results": [{"type": "text", "text": FREE}]})
    reply = [Text(GOOD, 0), SEARCH, found, Text(f"{FREE} {BAD}", 2)]
    assert blocks(run(Plain(reply, guard=Guard(detector=ScriptedDetector(unsupported))))) == {
        0: GOOD,
        2: FREE,
    }


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([GOOD, BAD, FREE]), min_size=1, max_size=4),
    st.sets(st.integers(1, 70), max_size=6),
    st.sampled_from(["drop", "mark", "report"]),
    st.sampled_from(["run", "stream"]),
)
def test_however_the_text_is_cut_into_blocks_they_add_up_to_what_passed(sentences, cuts, on_flag, way):
    text, guard = " ".join(sentences), Guard(detector=ScriptedDetector("ZEBRA"), on_flag=on_flag)
    pieces = [text[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), None])]
    reply = [Text(piece, n) for n, piece in enumerate(pieces) if piece]
    parts = WAYS[way](exchange := Plain([*reply, Copy(text)], guard=guard))
    shown = guard.check(text, messages=ASK).text
    assert "".join(blocks(parts).values()) == shown
    assert exchange.changed == (shown != text) == (Copy(text) not in parts)
    assert exchange.changed or blocks(parts) == blocks(reply)


@every_way
def test_listeners_hear_each_verdict_and_the_report_also_when_the_guard_raises(run):
    heard, guard = [], Guard(detector=ScriptedDetector("ZEBRA"), on_flag="raise")
    with pytest.raises(HallucinationError) as caught:
        run(Plain([Text(f"{GOOD} {BAD}")], guard=guard, on_verdict=heard.append, on_report=heard.append))
    assert heard == [*caught.value.report.sentences, caught.value.report]


@every_way
@pytest.mark.parametrize("on_flag", ["drop", "repair"])
def test_the_wrapped_model_reviews(run, on_flag):
    detector = ScriptedDetector("Delivery")
    detector.review_threshold = 0.1
    exchange = Plain([Text(FREE)], guard=Guard(detector=detector, on_flag=on_flag), model=ScriptedReviewer())
    assert run(exchange) == [Text(FREE)]
    assert exchange.report.sentences[0].reviewed


@every_way
def test_repair_asks_again_without_a_setting_that_the_model_refuses(run):
    repair, model = Repair(rewrite=False, strategy="temperature"), ScriptedGenerator()
    guard, model.identity = (
        Guard(detector=ScriptedDetector("ZEBRA"), on_flag="repair", repair=repair),
        object(),
    )
    refusal = ValueError("`temperature` is deprecated for this model.")
    later = [Other("thought", "reasoning"), Text(FREE, 7)]
    exchange = Plain([Text(f"{GOOD} {BAD} {FREE}", 1)], refusal, later, guard=guard, model=model)
    parts = run(exchange)
    assert (blocks(parts), [p for p in parts if isinstance(p, Other)]) == ({1: f"{GOOD} {FREE}"}, [])
    assert [prompt.temperature is None for prompt in exchange.prompts] == [True, False, True]


def test_a_cap_that_reasoning_used_up_is_lifted_and_other_errors_are_raised():
    model, sent = ScriptedGenerator(), []
    model.identity = object()

    def ask(prompt):
        sent.append(prompt.max_tokens)
        return Chunk("", finish="length") if prompt.max_tokens else Chunk("So.")

    assert [refusals.sample(model, ask, Prompt([], max_tokens=9)).text for _ in "ab"] == ["So.", "So."]
    assert sent == [9, None, None]
    with pytest.raises(ZeroDivisionError):
        refusals.sample(model, lambda _: 1 / 0, Prompt([], temperature=0.0))


@every_way
def test_a_call_may_skip_the_guard(run):
    assert run(Plain([Text(BAD)], call=CallSettings(skip=True))) == [Text(BAD)]


def test_a_limit_that_did_not_fit_one_prompt_is_sent_with_the_next():
    sent = []

    def ask(prompt):
        sent.append(prompt.max_tokens)
        if len(sent) == 1:
            raise ValueError("'max_tokens' is too large. This model's maximum context length is 4096 tokens.")
        return Chunk("So.")

    for _ in range(2):
        refusals.sample(ScriptedGenerator(), ask, Prompt([], max_tokens=9))
    assert sent == [9, None, 9]
