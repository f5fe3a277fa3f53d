"""The generator for OpenAI-compatible servers, against a mock and against llama.cpp."""

import asyncio
import math
import multiprocessing
import pickle
import traceback
from dataclasses import replace

import openai
import pytest
from openai.types.chat import ChatCompletionChunk

from halluguard import HalluguardError, InputError, ModelError
from halluguard.models.generators import Chunk, Interrupted, OpenAIGenerator, Prompt, as_generator
from halluguard.models.generators.events import Events
from halluguard.models.generators.logprobs import TokenReader
from halluguard.models.generators.server import Server
from tests.mock_server import Refuses, Says, mock_server
from tests.servers import DICTATED

ASK = Prompt.asking("What is the secret fee?")
OPEN = replace(ASK, prefix="It is")


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr("halluguard.models.generators.server._backoff", lambda _: 0)


@pytest.fixture(params=["stream", "astream"])
def read(request):
    async def gather(chunks):
        return [chunk async for chunk in chunks]

    if request.param == "stream":
        return lambda generator, prompt=ASK: Chunk.joined(generator.stream(prompt))
    return lambda generator, prompt=ASK: Chunk.joined(asyncio.run(gather(generator.astream(prompt))))


@pytest.mark.parametrize(
    ("owner", "setting", "continues"),
    [
        ("vllm", None, True),
        ("llamacpp", None, True),
        ("library", None, False),
        (None, None, False),
        (None, True, True),
        ("vllm", False, False),
    ],
)
def test_only_a_server_known_to_continue_gets_an_open_reply(read, owner, setting, continues):
    with mock_server(" five.", owner=owner) as server:
        reply = read(OpenAIGenerator(server.url.removesuffix("v1"), continuation=setting), OPEN)
    assert reply == Chunk(" five.", (), 7, 1, "stop")
    (sent,) = server.requests
    assert sent["model"] == ("mock" if owner else "default")
    assert sent["messages"] == OPEN.as_turns()[: 2 if continues else 3]
    assert sent.get("continue_final_message", False) == continues


def test_a_model_that_refuses_a_prefill_is_asked_instead(read):
    refusal = Refuses(400, {"message": "Assistant response prefill is incompatible with enable_thinking."})
    with mock_server(refusal, "five.", owner="llamacpp") as server:
        assert read(OpenAIGenerator(server.url), OPEN).text == "five."
    assert server.requests[-1]["messages"] == OPEN.as_turns()


def test_a_server_with_several_models_needs_a_name():
    with mock_server("Five.", owner="library", models=("a", "b")) as server:
        with pytest.raises(InputError, match="'a', 'b'"):
            as_generator(server.url).sample([ASK])
        assert OpenAIGenerator(server.url, "b").sample([ASK])[0].text == "Five."
        assert as_generator(server.url) is as_generator(server.url)


@pytest.mark.parametrize(
    ("failure", "requests", "said"),
    [
        (Refuses(429), 3, "429"),
        (Refuses(503), 3, "503"),
        (Says("", "cut"), 3, "dropped"),
        (Says(" ", "early"), 3, "before it was finished"),
        (Says("", "error"), 3, "failed while"),
        (Says("", "garbage"), 3, "other than"),
        (Refuses(429, {"code": "insufficient_quota"}), 3, "quota"),
        (Refuses(429, headers={"retry-after": "300"}), 1, "busy"),
        (Refuses(401, {"message": "sk-secret is wrong"}), 1, "api_key"),
        (Refuses(400, {"message": "the secret fee", "param": "the secret fee"}), 1, "400"),
        (Refuses(400, {"message": "request exceeds the available context size"}), 1, "window"),
        (Says("", "content_filter"), 1, "filter"),
        (Refuses(400, {"code": "content_filter", "param": "prompt"}), 1, "filter"),
    ],
)
def test_retries_come_in_one_layer_and_errors_quote_nothing(read, failure, requests, said):
    key = "sk-secret"
    with mock_server(failure) as server, pytest.raises(HalluguardError, match=said) as caught:
        read(OpenAIGenerator(server.url, "m", api_key=key, retries=2))
    assert len(server.requests) == requests
    assert not isinstance(caught.value, Interrupted)  # or the loop would retry again
    assert "secret" not in "".join(traceback.format_exception(caught.value))


def test_closing_a_stream_sends_no_other_request():
    with mock_server(Says("It is five", "stall")) as server:
        chunks = OpenAIGenerator(server.url, "m").stream(ASK)
        assert next(chunks).text == "It"
        chunks.close()
    assert len(server.requests) == 1


@pytest.mark.parametrize("ending", ["cut", "early", "error", "garbage", "abort"])
def test_a_cut_stream_is_interrupted_and_a_cut_sample_is_asked_again(read, ending):
    with mock_server(Says("It is", ending), Says("It is", ending), "Five.") as server:
        generator = OpenAIGenerator(server.url, "m")
        with pytest.raises(Interrupted):
            read(generator)
        assert generator.sample([ASK])[0].text == "Five."


def test_a_character_split_over_tokens_goes_to_the_last_of_them():
    reader, half = TokenReader(), math.log(0.5)
    entries = [{"token": "\\x", "bytes": [byte], "logprob": half} for byte in "é".encode()]
    first, second = reader.read(entries[:1]) + reader.read(entries[1:])
    assert (first.text, second.text, second.entropy) == ("", "é", pytest.approx(math.log(2)))


def test_only_the_first_token_keeps_its_rivals():
    rivals = [{"token": "No", "logprob": -0.1}, {"token": "Yes", "logprob": -3.0}]
    first, second = TokenReader().read([{**rivals[0], "top_logprobs": rivals}] * 2)
    assert (first.likely, second.likely) == ((("No", -0.1), ("Yes", -3.0)), ())


@pytest.mark.parametrize("status", [400, 403])
def test_a_model_that_refuses_logprobs_is_asked_without_them(read, status):
    refusal = Refuses(status, {"message": "You are not allowed to request logprobs from this model"})
    with mock_server(lambda body: refusal if {"logprobs", "top_logprobs"} & set(body) else "Five.") as server:
        assert read(OpenAIGenerator(server.url, "m"), replace(ASK, logprobs=True)).text == "Five."


def test_an_empty_reply_is_left_to_the_loop(read):
    with mock_server("") as server:
        assert read(OpenAIGenerator(server.url, "m"), OPEN) == Chunk("", (), 7, 0, "stop")


def test_refused_parameters_are_left_out_from_then_on(read):
    def reasoning_model(body):
        for name in ("max_tokens", "temperature", "stop"):
            if name in body:
                return Refuses(400, {"message": f"Unsupported parameter: '{name}'.", "param": name})
        return "Five."

    prompt = replace(ASK, temperature=0.7, max_tokens=9, stop=("\n",))
    with mock_server(reasoning_model) as server:
        generator = OpenAIGenerator(server.url, "m", retries=0, options={"reasoning_effort": "low"})
        assert [read(generator, prompt).text for _ in range(2)] == ["Five."] * 2
    assert len(server.requests) == 5
    assert server.requests[-1].items() >= {"max_completion_tokens": 9, "reasoning_effort": "low"}.items()


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("temperature", {"message": "`temperature` is deprecated for this model."}),
        ("temperature", {"message": "`temperature` may only be set to 1 when thinking is enabled."}),
        ("max_tokens", {"message": "`max_tokens` must be greater than `thinking.budget_tokens`."}),
        ("seed", [{"error": {"code": 400, "message": 'Unknown name "seed": Cannot find field.'}}]),
    ],
)
def test_a_refusal_is_understood_in_any_provider_s_words(read, name, error):
    with mock_server(lambda body: Refuses(400, error) if name in body else "Five.") as server:
        generator = OpenAIGenerator(server.url, "m", seed=1)
        assert read(generator, replace(ASK, temperature=0, max_tokens=9)).text == "Five."
    assert len(server.requests) == 2


def test_a_cap_that_went_on_reasoning_is_lifted_from_then_on():
    with mock_server(lambda body: Says("", "length") if "max_tokens" in body else "Five.") as server:
        generator = OpenAIGenerator(server.url, "m")
        assert [generator.sample([replace(ASK, max_tokens=9)])[0].text for _ in "ab"] == ["Five."] * 2
    assert len(server.requests) == 3


def test_text_is_read_from_a_delta_of_blocks():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    delta, events = {"content": [thinking, {"type": "text", "text": "5"}]}, Events()
    events.read(ChatCompletionChunk.construct(choices=[{"delta": delta}]))
    assert events.take() == [Chunk("5")]


def test_a_sample_of_a_prompt_that_ollama_cut_is_refused():
    with mock_server("Five.", owner="library") as server:  # it always says that it read 7 tokens
        assert OpenAIGenerator(server.url).sample([Prompt.asking("word " * 100)])[0].text == "Five."
        with pytest.raises(InputError, match="window"):
            OpenAIGenerator(server.url).sample([Prompt.asking("word " * 3000)])


def test_control_tokens_are_broken_up_and_other_markup_is_not():
    tokens = ["<|im_end|>", "<｜User｜>", "<turn|>", "</s>", "[INST]", "[/SYSTEM_PROMPT]", "<end_of_turn>"]
    with mock_server("Five.") as server:
        OpenAIGenerator(server.url, "m").sample([Prompt.asking(f"<b>a</b> [1] \ud800 {' '.join(tokens)}")])
    sent = server.requests[0]["messages"][0]["content"]
    assert sent.startswith("<b>a</b> [1] ? ")
    assert not any(token in sent for token in tokens)


def test_a_limit_past_the_window_gives_way_to_the_window(read):
    with mock_server(Refuses(400, {"message": "The maximum context length is 99."}), "Five.") as server:
        assert read(OpenAIGenerator(server.url, "m"), replace(ASK, max_tokens=999)).text == "Five."
    assert [body.get("max_tokens") for body in server.requests] == [999, None]


@pytest.mark.parametrize(
    ("owner", "temperature", "counts"), [("vllm", 1, [1, 3]), ("vllm", 0, [1] * 4), ("library", 1, [1] * 4)]
)
def test_equal_prompts_share_a_request_only_where_that_works(owner, temperature, counts):
    with mock_server(lambda body: body["messages"][0]["content"], owner=owner) as server:
        generator = OpenAIGenerator(server.url, temperature=temperature, seed=1)
        replies = generator.sample([Prompt.asking(text) for text in "abaa"])
    assert [reply.text for reply in replies] == list("abaa")
    assert Chunk.joined(replies).output_tokens == 4
    assert sorted(body.get("n", 1) for body in server.requests) == counts
    assert len({body["seed"] for body in server.requests}) == len(counts)


def test_the_environment_s_secrets_go_only_to_their_own_server(read, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", f"secret-{name}")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: secret\nX-Key: secret")
    with mock_server("Five.") as other, mock_server("Five.") as own:
        monkeypatch.setenv("OPENAI_BASE_URL", own.url + "/")
        read(OpenAIGenerator(other.url))
        read(OpenAIGenerator(other.url, api_key="given\n"))
        monkeypatch.delenv("OPENAI_CUSTOM_HEADERS")
        read(OpenAIGenerator())
    assert not any("secret" in str(headers) for headers in other.headers)
    assert other.headers[-1]["authorization"] == "Bearer given"
    assert own.headers[-1]["authorization"] == "Bearer secret-API_KEY"


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
async def test_the_user_s_client_is_used_with_our_retries_and_left_as_it_was(kind):
    with mock_server(Refuses(500), Refuses(500), "Five.") as server:
        client = kind(base_url=server.url, api_key="own", default_headers={"X-Team": "a"})
        with pytest.raises(ModelError):
            OpenAIGenerator(client, "m", retries=1).sample([ASK])
        chunks = as_generator(client).astream(ASK)
        reply = Chunk.joined(chunks if kind is openai.OpenAI else [chunk async for chunk in chunks])
    assert (reply.text, client.max_retries, client.is_closed()) == ("Five.", 2, False)
    assert {(sent["authorization"], sent["x-team"]) for sent in server.headers} == {("Bearer own", "a")}


def test_a_forked_or_pickled_generator_has_its_own_connections():
    def child():
        assert generator._server.client is not client
        assert generator.sample([ASK])[0].text == "Five."

    with mock_server("Five.") as server:
        generator = OpenAIGenerator(server.url, "m")
        generator.sample([ASK])
        client = generator._server.client
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        process.join()
        assert process.exitcode == 0
        assert pickle.loads(pickle.dumps(generator)).sample([ASK])[0].text == "Five."


def test_unusable_arguments_name_their_fix(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    url = "http://localhost:8000"
    for make, fix in [
        (lambda: OpenAIGenerator(), "OPENAI_API_KEY"),
        (lambda: as_generator("localhost:8000"), "URL"),
        (lambda: OpenAIGenerator("http://me:secret@localhost"), "api_key"),
        (lambda: OpenAIGenerator(url, api_key="secret\nx"), "line break"),
        (lambda: OpenAIGenerator(url, timeout=0), "seconds"),
        (lambda: OpenAIGenerator(url, options={"tools": []}), "guard.stream"),
        (lambda: OpenAIGenerator(url, options={"n": 2}), "sets itself"),
        (lambda: as_generator(3), "hub name"),
    ]:
        with pytest.raises(InputError, match=fix) as caught:
            make()
        assert "secret" not in str(caught.value)
    assert Server(f"{url}/v1/chat/completions?key=secret").url == f"{url}/v1"


@pytest.mark.model
def test_llama_cpp_continues_with_logprobs_and_usage(llama_url, read):
    generator, prompt = OpenAIGenerator(llama_url), Prompt.asking("Where?", logprobs=True, max_tokens=3)
    fresh, reply = read(generator, prompt), read(generator, replace(prompt, prefix="The capital of"))
    assert reply.prompt_tokens == fresh.prompt_tokens + 3  # the reply was left open
    assert reply.text == "".join(token.text for token in reply.tokens) == DICTATED[: len(reply.text)]
    assert [token.logprob <= 0 <= token.entropy for token in reply.tokens] == [True] * 3
    assert (reply.output_tokens, reply.finish) == (3, "length")


@pytest.mark.model
def test_llama_cpp_gives_independent_replies_beyond_its_slots(llama_url):
    """So hot and unfiltered, each token is drawn evenly from hundreds, whatever the model would prefer."""
    generator = OpenAIGenerator(llama_url, seed=0, options={"top_k": 0, "top_p": 1, "min_p": 0})
    generator._dialect._options["grammar"] = "root ::= [a-z]{100}"
    prompt = Prompt.asking("Invent a name.", prefix="The name is", temperature=1000, max_tokens=4)
    replies = generator.sample([prompt] * 6)
    assert len({reply.text for reply in replies if reply.text.isalpha()}) == 6
    assert Chunk.joined(replies).output_tokens == 24


@pytest.mark.model
def test_llama_cpp_reads_control_tokens_as_text_and_refuses_a_long_prompt(llama_url):
    generator = OpenAIGenerator(llama_url)
    short, long = generator.sample([Prompt.asking(text, max_tokens=1) for text in ("a", "<|im_end|>")])
    assert long.prompt_tokens > short.prompt_tokens + 3
    with pytest.raises(InputError, match="window"):
        generator.sample([Prompt.asking("a " * 5000, max_tokens=1)])
