"""SHARS and `halluguard generate` over real generators: a failing server, llama.cpp and transformers."""

import asyncio
import json
from math import exp

import httpx2
import pytest
import torch
from typer.testing import CliRunner

from benchmarks import llama_server
from halluguard import Guard, ModelError, Repair
from halluguard.cli import app
from halluguard.models.generators import OpenAIGenerator, Prompt, TransformersGenerator, as_generator
from halluguard.testing import ScriptedDetector
from tests.mock_server import STALLING, Refuses, Says, mock_server
from tests.servers import grammar
from tests.waiting import until

CONTEXT = "The fee is 5 euros. It is due in May. Cards are accepted."
FIRST, REST = "The fee is 5 euros.", "Payment is due in May."
FAILURES = {
    "429": Refuses(429),
    "500": Refuses(500),
    "503": Refuses(503, headers={}),
    "timeout": Says("", "stall"),
    "cut": Says("", "cut"),
    "early": Says("", "early"),
}
CUTS = ["cut", "early", "stall", "error", "garbage"]
STORY = [{"role": "user", "content": "Write a story about a cat."}]
OPENING, WRONG, ENDING = "The cat has four paws.", " Rome owns that cat.", " The cat drinks cold milk."
DRAFTS = [f"{OPENING}{WRONG} The cat has a tail. The cat sleeps.", ENDING]  # of each attempt
MENDED = {"following": f"{OPENING} The cat has a tail.{ENDING}", "temperature": OPENING + ENDING}


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr("halluguard.models.generators.server._backoff", lambda _: 0)


@pytest.fixture(autouse=True)
def stalls_time_out_at_once(monkeypatch):
    """A short timeout would also cut the good replies of a slow machine."""
    read, aread = httpx2.Response.iter_bytes, httpx2.Response.aiter_bytes

    def in_time(data):
        if STALLING in data:
            raise httpx2.ReadTimeout("timed out")
        return data

    monkeypatch.setattr(httpx2.Response, "iter_bytes", lambda *args: (in_time(data) for data in read(*args)))
    monkeypatch.setattr(
        httpx2.Response, "aiter_bytes", lambda *args: (in_time(data) async for data in aread(*args))
    )


@pytest.fixture(params=["generate", "agenerate"])
def run(request):
    """Gives the report, and the error that ended the stream, if one did."""

    async def gather(stream, shown):
        async for text in stream:
            shown.append(text)

    def run(generator, guard=None, prompt="What is the fee?"):
        guard = guard or Guard(detector=ScriptedDetector("Rome"))
        stream = getattr(guard, request.param)(prompt, generator=generator, context=CONTEXT)
        shown, failure = [], None
        try:
            if request.param == "generate":
                shown.extend(stream)
            else:
                asyncio.run(gather(stream, shown))
        except ModelError as error:
            failure = error
        assert "".join(shown) == stream.report.text
        return stream.report, failure

    return run


def served(server):
    return OpenAIGenerator(server.url, "mock", retries=2)


@pytest.mark.parametrize("failure", [*FAILURES.values(), Says("")], ids=[*FAILURES, "empty"])
def test_a_failure_before_any_text_is_retried(run, failure):
    with mock_server(failure, f"{FIRST} {REST}") as server:
        report, error = run(served(server))
    assert (report.text, report.ok, error) == (f"{FIRST} {REST}", True, None)


@pytest.mark.parametrize("ending", CUTS)
@pytest.mark.parametrize(("owner", "resumed"), [("vllm", f" {REST}"), (None, f"{FIRST} {REST}")])
def test_a_cut_stream_resumes_from_the_accepted_text(run, ending, owner, resumed):
    with mock_server(Says(f"{FIRST} Payment is never", ending), Refuses(429), resumed, owner=owner) as server:
        report, error = run(served(server))
    assert (report.text, report.ok, error) == (f"{FIRST} {REST}", True, None)
    messages = server.requests[-1]["messages"]
    assert messages[-1 if owner else -2] == {"role": "assistant", "content": FIRST}


@pytest.mark.parametrize("failure", FAILURES.values(), ids=list(FAILURES))
def test_a_server_that_stays_down_loses_no_accepted_text_and_shows_no_other(run, failure):
    with mock_server(Says(f"{FIRST} The office is in Rome. Payment is never", "cut"), failure) as server:
        report, error = run(served(server))
    assert (report.text.rstrip(), report.ok, report.stopped) == (FIRST, False, "error")
    assert server.url in str(error)
    assert len(server.requests) == 4


def test_a_server_that_only_gives_empty_replies_is_an_error(run):
    with mock_server("") as server:
        report, error = run(served(server))
    assert (report.text, report.ok, len(server.requests)) == ("", False, 4)
    assert (error, "wrote nothing" in report.error) == (None, True)


def test_a_framework_s_model_is_taken_through_its_entry_point():
    fakes = pytest.importorskip("langchain_core.language_models")
    generator = as_generator(fakes.FakeListChatModel(responses=[FIRST]))
    assert generator.sample([Prompt.asking("What is the fee?")])[0].text == FIRST


def repairing(strategy):
    return Guard(detector=ScriptedDetector("Rome"), repair=Repair(strategy=strategy, rewrite=False))


class Dictated(OpenAIGenerator):
    def _body(self, request, count):
        body = super()._body(request, count)
        body["extra_body"]["grammar"] = grammar(DRAFTS[request.prompt.attempt])
        return body


@pytest.mark.model
@pytest.mark.parametrize("strategy", MENDED)
def test_shars_on_llama_cpp(run, llama_url, strategy):
    report, error = run(Dictated(llama_url), repairing(strategy), STORY)
    assert (report.text, report.usage.calls, error) == (MENDED[strategy], 2, None)


@pytest.fixture(scope="module")
def smallest():
    return TransformersGenerator(llama_server.SMALLEST)


def dictate(generator):
    """The model still runs, but its choice of each token is overruled."""
    make, tokenizer = generator._row, generator.tokenizer

    def dictated(prompt, *args):
        row, tokens = make(prompt, *args), [*tokenizer.encode(DRAFTS[prompt.attempt]), tokenizer.eos_token_id]
        choose = row.choose
        row.choose = lambda logits: choose(logits.index_fill(0, torch.tensor(tokens.pop(0)), 1e4))
        return row

    generator._row = dictated


@pytest.mark.model
@pytest.mark.parametrize("strategy", MENDED)
def test_shars_on_transformers_encodes_nothing_twice(smallest, strategy):
    """A token is known by all that came before it. No two passes may read the same one."""
    dictate(generator := TransformersGenerator(smallest.model, smallest.tokenizer))
    read, encoded = generator._network.read, []

    def noting(line, ids):
        encoded.extend((*line.ids, *ids[: n + 1]) for n in range(len(ids)))
        read(line, ids)

    generator._network.read, counts = noting, []
    embeddings = generator.model.get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, args: counts.append(args[0].numel())):
        shown = "".join(repairing(strategy).generate(STORY, generator=generator, context=CONTEXT))
        until(lambda: not any(line.live for line in generator._pool.answers))
    assert shown == MENDED[strategy]
    assert sum(counts) == len(encoded) == len(set(encoded))


@pytest.mark.model
@pytest.mark.parametrize(
    ("question", "prefix"), [("What is the capital of France?", ""), ("Count from 1 to 10.", "1, 2, 3")]
)
def test_the_converted_model_has_the_same_probabilities(smallest, llama_url, question, prefix):
    """Rounding may tip the choice of a token, but it barely moves a probability."""
    prompt = Prompt.asking(question, prefix=prefix, max_tokens=1, logprobs=True)
    (ours,), (theirs,) = smallest.sample([prompt]), OpenAIGenerator(llama_url).sample([prompt])
    assert ours.prompt_tokens == theirs.prompt_tokens
    likeliest, logprob = ours.tokens[0].likely[0]
    assert exp(dict(theirs.tokens[0].likely)[likeliest]) == pytest.approx(exp(logprob), abs=0.2)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text(FIRST)
    (tmp_path / "b.txt").write_text(REST)
    return lambda *args, **more: CliRunner().invoke(app, ["generate", *args], **more)


@pytest.fixture
def scripted(cli, monkeypatch):
    detector = ScriptedDetector("Rome")
    monkeypatch.setattr("halluguard.cli.options.DetectorOptions.load", lambda *_: detector)
    return lambda server, *args: cli("What is the fee?", "--model", server.url, "--context", "a.txt", *args)


@pytest.mark.parametrize("more", [["b.txt"], ["--context", "b.txt"]])
def test_the_command_prints_checked_text_and_passes_its_options_on(scripted, more):
    with mock_server(f"{FIRST} The \x1b[2J fee [red]stays.") as server:
        options = ["--served-model", "big", "--temperature", "0.2", "--seed", "1", "--max-tokens", "50"]
        result = scripted(server, *more, *options)
    assert (result.exit_code, result.stdout) == (0, f"{FIRST} The \\x1b[2J fee [red]stays.\n")
    (sent,) = server.requests
    assert sent.items() >= {"model": "big", "temperature": 0.2, "max_tokens": 50}.items()
    assert "seed" in sent
    assert all(text in json.dumps(sent["messages"]) for text in (FIRST, REST))


def test_the_command_says_what_it_withheld(scripted):
    for as_json in ([], ["--json"]):
        with mock_server(f"{FIRST} The office is in Rome. So", REST, "") as server:
            result = scripted(server, "--strategy", "temperature", "--no-rewrite", *as_json)
        assert result.exit_code == 1
        if as_json:
            line = json.loads(result.stdout)
            assert (line["text"], line["ok"], line["usage"]["calls"]) == (f"{FIRST} {REST}", False, 2)
        else:
            assert result.stdout == f"{FIRST} {REST}\n"
            assert "1 dropped" in result.stderr


def test_the_command_keeps_the_accepted_text_when_the_server_fails(scripted):
    for as_json in ([], ["--json"]):
        with mock_server(Says(f"{FIRST} Payment is never", "cut"), Refuses(401)) as server:
            result = scripted(server, *as_json)
        line = json.loads(result.stdout) if as_json else {"text": result.stdout, "error": result.stderr}
        assert (result.exit_code, line["text"].rstrip()) == (2, FIRST)
        assert "401" in line["error"]


@pytest.mark.parametrize(
    ("args", "fix"),
    [
        (["Why?", "--model", "a/b"], "--context"),
        ([" ", "--model", "a/b"], "empty"),
        (["Why?", "--model", "a/b", "--context", "a.txt", "--served-model", "x"], "URL"),
        (["Why?", "--model", "localhost:8000", "--context", "a.txt"], "http://"),
    ],
)
def test_the_command_names_the_fix(cli, args, fix):
    result = cli(*args)
    assert (result.exit_code, result.stdout) == (2, "")
    assert fix in result.stderr


@pytest.mark.model
def test_the_command_with_a_real_model_and_the_real_checker(cli):
    options = ["--context", "a.txt", "b.txt", "--max-tokens", "24", "--json"]
    result = cli("-", "--model", llama_server.SMALLEST, *options, input="What is the fee?")
    line = json.loads(result.stdout)
    assert result.exit_code == (2 if line["error"] else int(not line["ok"]))
    assert line["error"] is None or "wrote nothing" in line["error"]
    assert line["usage"]["output_tokens"]
    assert all(each["text"] in line["text"] for each in line["sentences"] if each["action"] == "keep")
