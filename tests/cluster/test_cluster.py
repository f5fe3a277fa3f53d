"""The audit and the server on one real local Ray."""

import ipaddress
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, suppress
from itertools import takewhile

import httpx2
import psutil
import pyarrow
import pyarrow.parquet
import pytest
import ray

from halluguard import Guard, InputError, ModelError
from halluguard.cluster import audit, connect, serve
from halluguard.detectors import Remote, Support
from halluguard.evidence.passages import Evidence
from halluguard.server.checks import AT_ONCE
from halluguard.testing import ScriptedDetector
from tests.openai.upstream import MODEL, Raw, Upstream, chunk
from tests.waiting import PATIENCE

CONTEXT = [{"text": "The fee is $20. Refunds take 30 days. Delivery is $5.", "metadata": {"title": "Fees"}}]
ANSWER = "The fee is $20. Refunds take 90 days. Delivery is $5. Together they cost $25."


@pytest.fixture(scope="module", autouse=True)
def cluster():
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import this file
    with connect():
        yield


class Staged(ScriptedDetector):
    """Tells the test what happens in a worker, and is told what to do there, through files in a folder."""

    def __init__(self, folder):
        super().__init__(lambda sentence, _: self.risk(sentence.text))
        self.folder = folder

    def load(self):
        (self.folder / f"loaded-{os.getpid()}").touch(exist_ok=False)

    def start(self, evidence):
        self.log("starts", os.getpid())
        return super().start(evidence)

    def _run(self, inputs):
        self.log("batches", len(inputs))
        return super()._run(inputs)

    def log(self, name, number):
        with (self.folder / name).open("a") as file:
            print(number, file=file)

    def risk(self, text):
        while (self.folder / "hold").exists():
            time.sleep(0.02)
        if "poison" in text or ("fatal" in text and not (self.folder / "died").exists()):
            (self.folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return float("90" in text)


def numbers(path):
    return [int(line) for line in path.read_text().split()]


def write_logs(folder, rows):
    folder.mkdir()
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, rows[: len(rows) // 2])))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows[len(rows) // 2 :]), folder / "b.parquet")
    return folder


def by_id(path):
    lines = map(json.loads, path.read_text().splitlines())
    return {
        line.pop("id"): {k: v for k, v in line.items() if k not in ("where", "duplicate_of")}
        for line in lines
    }


def alone(guard, rows):
    return {row["id"]: report.to_dict() for row, report in zip(rows, guard.check_many(rows), strict=True)}


def test_an_audit_equals_a_single_process_though_a_worker_is_killed(tmp_path):
    rows = [{"id": n, "response": f"The fee is ${n}.", "context": CONTEXT} for n in range(40, 140)]
    rows[60]["response"] = "The fee is fatal."
    logs = write_logs(tmp_path / "logs", rows)
    found = audit(logs, tmp_path / "out", lambda: Guard(detector=Staged(tmp_path)), workers=2)
    assert (tmp_path / "died").exists()
    assert by_id(found.reports) == alone(Guard(detector=ScriptedDetector("90")), rows)
    assert len(list(tmp_path.glob("loaded-*"))) <= 3  # one model for each worker, and for its successor


def test_a_row_that_kills_every_worker_loses_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr("halluguard.cluster.workers._RETRIES", 0)
    rows = [{"id": word, "response": f"The fee is {word}.", "context": CONTEXT} for word in ("poison", "low")]
    logs = write_logs(tmp_path / "logs", rows)
    found = audit(logs, tmp_path / "out", lambda: Guard(detector=Staged(tmp_path)), workers=1)
    reports = by_id(found.reports)
    assert "died" in reports["poison"]["error"]
    assert reports["low"]["ok"]


def test_a_model_that_cannot_load_is_one_clear_error(tmp_path):
    class Missing(ScriptedDetector):
        def load(self):
            raise ModelError("Download the model.")

    logs = write_logs(tmp_path / "logs", [{"response": ANSWER}] * 2)
    with pytest.raises(ModelError, match=r"anything\. Download the model\.$"):
        audit(logs, tmp_path / "out", lambda: Guard(detector=Missing()))
    with pytest.raises(ModelError, match=r"Download the model\.$"), serve(Missing, port=0):
        pass


@pytest.mark.model
def test_the_real_checker_gives_the_reports_of_a_single_process(tmp_path):
    rows = [{"id": n, "response": ANSWER.replace("90", n), "context": CONTEXT} for n in ("30", "90")]
    expected = alone(Guard(), rows)
    assert not expected["90"]["ok"]
    command = ["check", write_logs(tmp_path / "logs", rows), "--out", tmp_path / "out", "--workers", "1"]
    joining = ["--address", ray.get_runtime_context().gcs_address]
    assert subprocess.run([sys.executable, "-m", "halluguard.cli", *command, *joining]).returncode == 1
    assert by_id(tmp_path / "out" / "reports.jsonl") == expected
    with serve(Support, port=0) as url:
        streams = [Guard(detector=d).stream([ANSWER], context=CONTEXT) for d in (Remote(url), Support())]
        assert "".join(streams[0]) == "".join(streams[1])
        assert streams[0].report == streams[1].report
        assert alone(Guard(detector=Remote(url)), rows) == expected


def test_a_port_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        served = serve(ScriptedDetector, port=taken.getsockname()[1])
        with pytest.raises(InputError, match="Cannot listen"), served:
            pass


@pytest.fixture(scope="class")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="class")
def upstream():
    with Upstream(Raw([chunk({"content": f"{ANSWER} And"})], stalls=True)) as server:
        yield server


@pytest.fixture(scope="class")
def url(folder, upstream):
    settings = {"queue": 2, "max_bytes": 100_000, "upstream": upstream.base}
    with serve(lambda: Staged(folder), port=0, replicas=2, **settings) as url:
        yield url


class TestServer:
    def test_a_stream_is_indexed_once_and_outlives_its_replica(self, url, folder):
        local = Guard(detector=ScriptedDetector(lambda sentence, _: float("90" in sentence.text)))
        for answer, starts in ((ANSWER, 1), (f"{ANSWER} The fee is fatal. {ANSWER}", 2)):
            (folder / "starts").write_text("")
            stream = Guard(detector=Remote(url, timeout=PATIENCE)).stream([answer], context=CONTEXT)
            assert "".join(stream) == stream.report.text
            assert stream.report == local.check(answer, context=CONTEXT)
            replicas = numbers(folder / "starts")  # a dead one's successor may be up in time to take a turn
            assert min(len(replicas), 2) == starts and len(replicas) == len(set(replicas))

    def test_requests_share_batches_and_those_past_the_queue_are_unchecked(self, url, folder):
        def check():
            return Guard(detector=Remote(url, timeout=PATIENCE)).check("The fee is $20.", context=CONTEXT)

        (folder / "batches").write_text("")
        (folder / "hold").touch()
        with ThreadPoolExecutor(3 * AT_ONCE) as pool:
            try:
                waiting = []
                while not any(each.done() for each in waiting):  # none passes the hold, so one was refused
                    waiting.append(pool.submit(check))
                    time.sleep(0.05)
                refused = next(as_completed(waiting)).result()
            finally:
                (folder / "hold").unlink()
        assert [s.status for s in refused.sentences] == ["unchecked"]
        assert "overloaded" in refused.error
        assert max(numbers(folder / "batches")) > 1
        assert check().ok

    def test_it_is_the_same_application_and_stalled_uploads_hold_up_nobody(self, url):
        with ExitStack() as stack, httpx2.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
            for _ in range(3 * AT_ONCE):
                stalled = stack.enter_context(socket.create_connection(("127.0.0.1", http.base_url.port)))
                stalled.sendall(b"POST /v1/score HTTP/1.1\r\nhost: a\r\ncontent-length: 99\r\n\r\n{")
            report = http.post("/v1/check", json={"answer": ANSWER, "context": CONTEXT}).json()
            assert (
                report["text"] == Guard(detector=ScriptedDetector("90")).check(ANSWER, context=CONTEXT).text
            )
            assert http.post("/v1/score", content=b" " * 100_001).status_code == 413
            assert http.post("/v1/score", content=b"{").status_code == 400
            assert 'halluguard_open_requests{replica="' in http.get("/metrics").text

    def test_the_proxy_streams_and_closes_the_upstream_when_its_client_leaves(self, url, upstream):
        request = {"model": MODEL, "messages": [], "stream": True, "halluguard": {"context": CONTEXT}}
        with httpx2.stream(
            "POST", f"{url}/v1/chat/completions", json=request, trust_env=False, timeout=PATIENCE
        ) as reply:
            seen = list(takewhile(lambda line: "Delivery" not in line, reply.iter_lines()))
        assert "$20" in str(seen)
        assert "90 days" not in str(seen)
        assert upstream.left.wait(PATIENCE)

    def test_a_serve_that_listens_elsewhere_is_not_joined(self, url):
        with pytest.raises(InputError, match=r"listens on 127\.0\.0\.1"), serve(ScriptedDetector, host="::1"):
            pass

    def test_everything_listens_on_loopback_and_nothing_reports_usage(self, url):
        Remote(url).start(Evidence())
        sockets = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):  # Ray ends idle workers at any time
                sockets += [] if process.status() == "zombie" else process.net_connections()
        hosts = {each.laddr.ip.removeprefix("::ffff:") for each in sockets}
        assert hosts
        assert all(ipaddress.ip_address(host).is_loopback for host in hosts)
        assert "dashboard" not in ray._private.worker._global_node.all_processes  # it probes cloud metadata
        assert ray.get(ray.remote(num_cpus=0)(lambda: os.getenv("RAY_USAGE_STATS_ENABLED")).remote()) == "0"
