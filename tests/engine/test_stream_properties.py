"""What holds for any chunking of any Markdown."""

import asyncio
import re
from itertools import count, pairwise

from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from halluguard import Guard
from halluguard.engine.events import Event, Read, Shown
from halluguard.engine.inputs import Inputs
from halluguard.engine.loop import Loop
from halluguard.evidence.passages import Evidence, Passage
from halluguard.models.generators import Chunk
from halluguard.policy import FALLBACK, Policy, Repair
from halluguard.testing import ScriptedDetector
from halluguard.text.split.splitter import Splitter, split

quick = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
MARKDOWN = MarkdownIt().enable("table")
EVIDENCE = Evidence((Passage("A source."),))

# Soup is any syntax in any order. Documents are well-formed, and each claim in them has its own number.
SYNTAX = [
    *'\n\n\n   ..:|*_`"()[]{}<>#-\\\t\r!?,。é🎉\u00a0\u2028\ufeff',
    *["\r\n", "\n\n", ". ", "**", "```", "~~~", "\n- ", "\n1. ", "\n2. ", "\n  ", "\n> ", "\n## ", "\n---\n"],
    *["\n|a|b|\n|-|-|\n", "<think>", "</think>", "<p>", "</p>", '{"a":', "[1]", "Dr.", "U.S.", "e.g.", "3.5"],
    *["Tea is $1", "Tea is $1. ", "Jam is BAD", "Jam is BAD. ", "It is 5", "the", "Hello!", "word " * 80],
]
soups = st.lists(st.sampled_from(SYNTAX), max_size=40).map("".join) | st.text(max_size=40)

claims = st.sampled_from(["Tea costs GOOD", "Jam costs BAD", "Dr. Lee paid GOOD", "The `a. B` jar is BAD"])
sentences = st.builds(str.format, st.sampled_from(["{}.", "{}!", "{}.[1]", "**{}.**", "{} (net)."]), claims)
lines = st.builds(
    str.format,
    st.sampled_from(["{}", "{}", "*{} Tea costs GOOD.*"]),
    st.lists(sentences, min_size=1, max_size=3).map(" ".join),
)
items = st.lists(
    st.builds(
        str.format, st.sampled_from(["{}", "{}", "{}\n   - {}", "{}\n   ```\n   f(x)\n   ```"]), lines, lines
    ),
    min_size=1,
    max_size=3,
)
rows = st.lists(claims.map("| x | {} |".format), min_size=1, max_size=3)
groups = st.one_of(
    items.map(lambda texts: "\n".join(f"- {text}" for text in texts)),
    items.map(lambda texts: "\n".join(f"{n}. {text}" for n, text in enumerate(texts, 1))),
    rows.map(lambda texts: "\n".join(["| Name | Note |", "|---|---|", *texts])),
)
blocks = st.one_of(
    lines,
    groups,
    groups.map("Details:\n\n{}".format),
    lines.map("> {}".format),
    lines.map("## Prices\n{}".format),
    st.sampled_from(["---", "```sh\nx  # Y. Z\n\n- z\n```"]),
)


def numbered(text):
    numbers = count(100)
    return re.sub("GOOD|BAD", lambda match: f"{match[0]}{next(numbers)}", text)


documents = st.builds(
    lambda texts, newline: numbered("\n\n".join(texts)).replace("\n", newline),
    st.lists(blocks, min_size=1, max_size=5),
    st.sampled_from(["\n", "\r\n"]),
)


@st.composite
def chunked(draw, answers=soups | documents):
    answer = draw(answers)
    cuts = draw(st.lists(st.integers(0, len(answer)), max_size=20) | st.just(range(len(answer))))
    return [answer[start:end] for start, end in pairwise([0, *sorted(cuts), len(answer)])]


def pieces(chunks):
    splitter = Splitter()
    return [piece for chunk in chunks for piece in splitter.feed(chunk)] + splitter.close()


def guard(**settings):
    return Guard(detector=ScriptedDetector("BAD"), **settings)


@quick
@given(chunked())
def test_offsets_are_exact_and_chunking_changes_nothing(chunks):
    answer = "".join(chunks)
    assert pieces(chunks) == pieces([answer])
    assert "".join(piece.source for piece in pieces(chunks)) == answer
    found = split(answer)
    assert all(answer[s.start : s.end] == s.text == s.text.strip() != "" for s in found)
    assert all(one.end <= other.start for one, other in pairwise(found))
    assert sum(s.text.count("BAD") for s in found) == answer.count("BAD")


@quick
@given(chunked(), st.sampled_from(["drop", "drop", "mark", "report"]))
def test_every_entry_point_agrees(chunks, on_flag):
    shared, answer = guard(on_flag=on_flag), "".join(chunks)
    report = shared.check(answer, context=EVIDENCE)
    stream, astream = shared.stream(chunks, context=EVIDENCE), shared.astream(chunks, context=EVIDENCE)

    async def collect():
        return [text async for text in astream]

    assert "".join(stream) == "".join(asyncio.run(collect())) == report.text
    assert stream.report == astream.report == report
    assert shared.check_many([{"response": answer, "context": EVIDENCE}] * 2) == [report] * 2
    assert all(answer[s.start : s.end] == s.text for s in report.sentences)


@quick
@given(soups | documents)
@example('"Tea is $1.\n|a|b|\n|-|-|\nJam is $2.')
def test_a_clean_answer_is_untouched(answer):
    detector = ScriptedDetector()
    detector.english_only = False
    report = Guard(detector=detector).check(answer, context=EVIDENCE)
    assert (report.ok, report.text) == (True, answer)
    assert all(s.action == "keep" for s in report.sentences)


@quick
@given(chunked())
def test_exactly_the_kept_sentences_are_yielded(chunks):
    stream = guard().stream(chunks, context=EVIDENCE)
    text, at = "".join(stream), 0
    kept = [s for s in stream.report.sentences if s.action == "keep"]
    assert all(s.ok for s in kept)
    assert text.count("BAD") == sum(s.text.count("BAD") for s in kept)
    for sentence in kept:
        at = text.index(sentence.text, at) + len(sentence.text)


@quick
@given(documents)
def test_nothing_but_kept_sentences_and_layout_is_shown(answer):
    report = guard(fallback="").check(answer, context=EVIDENCE)
    rest = report.text
    for sentence in report.sentences:
        rest = rest.replace(sentence.text, "", 1) if sentence.action == "keep" else rest
    assert re.fullmatch(r"(?:[-*>#|\s]|\d\.|\[removed\])*", rest)
    assert re.findall(r"GOOD\d+", report.text) == [
        claim for s in report.sentences if s.ok for claim in re.findall(r"GOOD\d+", s.text)
    ]


@quick
@given(chunked(documents))
def test_a_claim_is_shown_after_its_verdict_and_before_more_is_read(chunks):
    loop = Loop.over(Policy(ScriptedDetector("BAD"), 0.5, "drop", None, FALLBACK, Repair()), Inputs(EVIDENCE))
    run, unread, splitter = loop.run(), iter(chunks), Splitter()
    shown, settled, scored, reply = "", "", "", None
    while not isinstance(request := run.send(reply), Read) or (chunk := next(unread, None)) is not None:
        reply = None
        if isinstance(request, Event):
            shown += request.text if isinstance(request, Shown) else ""
        elif isinstance(request, list):
            scored += "".join(call.input[0].text for call in request)
            reply = request[0].model([call.input for call in request])
        else:
            assert all(claim in shown for claim in re.findall(r"GOOD\d+", settled))
            settled += "".join(piece.source for piece in splitter.feed(chunk))
            reply = [Chunk(chunk)]
        assert all(claim in scored for claim in re.findall(r"GOOD\d+", shown))


def rendering(text):
    """For each claim, the elements around it and the numbers of its steps, as a renderer sees them."""
    found, path, numbers = {}, [], []
    for token in MARKDOWN.parse(text):
        if token.type == "ordered_list_open":
            numbers.append(int(token.attrs.get("start", 1)))
        elif token.type == "ordered_list_close":
            numbers.pop()
        elif token.type == "list_item_close" and token.markup == ".":
            numbers[-1] += 1
        if token.nesting:
            path = [*path, token.tag] if token.nesting > 0 else path[:-1]
        for child in token.children or ():
            found.update((claim, (path, [*numbers])) for claim in re.findall(r"GOOD\d+", child.content))
    return found


@quick
@given(documents)
def test_what_is_left_renders_as_it_did(answer):
    # Two lists that touch are rendered as one, so the second gets its own numbers back if the first goes.
    assume(not re.search(r"^(?:\d\.| ).*\n\r?\n1\. ", answer, re.M))
    left = guard().check(answer, context=EVIDENCE).text
    assert rendering(left) == rendering(answer)
    html = MARKDOWN.render(left)
    assert "*" not in html or "*" in MARKDOWN.render(answer)
    assert html.count("<table>") == html.count("<tbody>")
    assert not re.search(r"Details:</p>\s*(?!\s|<[uo]l|<table)", html)


@quick
@given(documents)
def test_only_what_a_renderer_shows_as_fenced_code_is_verbatim(answer):
    fences = [token for token in MARKDOWN.parse(answer) if token.type == "fence"]
    blocks = [s.text for s in split(answer) if s.kind == "verbatim"]
    assert [block.strip("`").removeprefix("sh").split() for block in blocks] == [
        fence.content.split() for fence in fences
    ]
