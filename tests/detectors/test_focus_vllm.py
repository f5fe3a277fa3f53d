"""The vLLM proxy against a mock, since vLLM needs a GPU.

The mock follows vLLM's `entrypoints/openai/completion/{protocol,serving}.py` and its `ModelCard`.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch

from halluguard import Guard
from halluguard.detectors.focus import Focus
from halluguard.detectors.focus.method import Method
from halluguard.errors import InputError, ModelError
from halluguard.models.causal import load_causal
from halluguard.models.proxies import VLLMProxy
from tests.tiny_proxies import ANSWER, PASSAGE, QUESTION, folder, proxy, tiny_tokenizer

__all__ = ["folder", "proxy"]  # fixtures


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_GET(self):
        card = {
            "id": "served",
            "object": "model",
            "owned_by": "vllm",
            "root": self.server.root,
            "parent": None,
        }
        self.reply(200, {"object": "list", "data": [{**card, "max_model_len": self.server.max_model_len}]})

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.requests.append(body)
        server.key = self.headers["authorization"]
        ids, top = body["prompt"], body["prompt_logprobs"]
        if isinstance(ids, str):
            ids = server.tokenizer.encode(ids, add_special_tokens=body.get("add_special_tokens", True))
        if server.failures:
            return self.refuse(server.failures.pop(), "Try again")
        if self.path != "/v1/completions" or body["model"] != "served":
            return self.refuse(404, "Not found")
        if top > server.max_logprobs:
            return self.refuse(400, f"Requested prompt logprobs of {top}, which is greater than max allowed")
        if len(ids) + body.get("max_tokens", 16) > server.max_model_len:
            return self.refuse(400, f"This model's maximum context length is {server.max_model_len} tokens")
        rows = [None]  # nothing predicts the first token
        for row, own in zip(
            server.model(torch.tensor([ids])).logits[0].log_softmax(-1), ids[1:], strict=False
        ):
            order, values = row.argsort(descending=True).tolist(), row.tolist()
            rows.append(
                {id: {"logprob": values[id], "rank": order.index(id) + 1} for id in [own, *order[:top]]}
            )
        choice = {"index": 0, "text": ".", "logprobs": None, "finish_reason": "length"}
        self.reply(200, {"choices": [{**choice, "prompt_logprobs": rows if server.answers else None}]})

    def refuse(self, status, message):
        self.reply(status, {"error": {"message": message, "param": None, "code": status}})

    def reply(self, status, data):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())


@pytest.fixture
def server(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.url = str(folder("llama")), f"http://127.0.0.1:{server.server_port}/v1"
        server.model, server.tokenizer = load_causal(server.root, "cpu", torch.float32)
        server.max_model_len, server.max_logprobs, server.answers = 512, 20, True
        server.requests, server.failures = [], []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("top", "rho"), [(20, 0.05), (100, 0.01)])
def test_it_agrees_with_a_local_proxy_in_one_request(server, proxy, top, rho):
    server.max_logprobs = top
    served = Focus(VLLMProxy(server.url, top=top, api_key="k"), method=Method(rho=rho))
    local = Focus(proxy(), method=Method(rho=rho, propagation=False))
    server.requests.clear()
    found, expected = (
        [
            token.score
            for s in focus.scores(ANSWER, context=PASSAGE, prompt=QUESTION).sentences
            for token in s.tokens
        ]
        for focus in (served, local)
    )
    assert found == pytest.approx(expected, rel=2e-3)
    assert (len(server.requests), server.key) == (1, "Bearer k")


def test_a_url_is_enough_and_the_report_says_that_propagation_is_off(server):
    server.max_model_len, server.failures = 200, [503]
    guard, answer = Guard(detector=Focus(server.url), on_flag="report", threshold=1), f"{ANSWER} " * 4
    report, stream = guard.check(answer), guard.stream([answer])
    assert "".join(stream) == answer
    assert report.ok
    assert "no-propagation" in report.detector
    assert [s.risk for s in stream.report.sentences] == pytest.approx([s.risk for s in report.sentences])


def test_a_failure_leaves_sentences_unchecked(server):
    guard = Guard(detector=Focus(VLLMProxy(server.url, retries=0)), threshold=1)
    server.failures = [500] * 20
    report = guard.check(ANSWER)
    assert {sentence.status for sentence in report.sentences} == {"unchecked"}
    assert "status 500" in report.error


def test_what_cannot_serve_is_refused(server, tmp_path):
    tiny_tokenizer(size=270).save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="other tokens"):
        VLLMProxy(server.url, tokenizer=tmp_path)
    with pytest.raises(InputError, match="does not serve"):
        VLLMProxy(server.url, "another")
    with pytest.raises(ModelError, match="status 400"):
        VLLMProxy(server.url, top=21)
    server.answers = False
    with pytest.raises(ModelError, match="no log-probabilities"):
        VLLMProxy(server.url)


@pytest.mark.model
def test_llama_cpp_is_refused(llama_url):
    with pytest.raises(ModelError, match="Serve the proxy with vLLM"):
        VLLMProxy(llama_url)
