"""No network, a fork, several workers, damaged files, and logs that others read."""

import json
import logging
import multiprocessing
import shutil
import socket
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from halluguard import Guard, HalluguardError
from halluguard.detectors import Support
from halluguard.models.checker.manifest import MANIFEST, SHIPPED, WEIGHTS
from tests.waiting import PATIENCE, until

ANSWER, SOURCE = "Maps are free. Returns take 90 days.", "Maps are free. Returns take 30 days."


def test_importing_and_making_a_guard_needs_no_network_and_no_cache(tmp_path, monkeypatch):
    for name in ("HF_HOME", "HF_HUB_CACHE", "HALLUGUARD_CACHE"):
        monkeypatch.setenv(name, str(tmp_path))
    program = """
        import os, sys

        def refuse(event, _):
            if event in ("socket.connect", "socket.getaddrinfo"):
                os._exit(7)

        sys.addaudithook(refuse)
        import halluguard.cli, halluguard.evaluation, langchain_halluguard, llama_index_halluguard
        halluguard.Guard()
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(program)], check=True)


@pytest.mark.model
def test_a_guard_that_has_run_works_after_a_fork():
    guard, processes = Guard(), multiprocessing.get_context("fork")
    before, results = guard.check(ANSWER, context=SOURCE), processes.Queue()

    def child():
        results.put((guard.check(ANSWER, context=SOURCE), "".join(guard.stream(ANSWER, context=SOURCE))))

    worker = processes.Process(target=child, daemon=True)
    worker.start()
    try:
        assert results.get(timeout=PATIENCE) == (before, "Maps are free.")
    finally:
        worker.kill()
    assert guard.check(ANSWER, context=SOURCE) == before


APPLICATION = """
import os
from fastapi import FastAPI
from halluguard import Guard

app, guard = FastAPI(), Guard(fallback="")

@app.get("/")
async def check(days: int):
    report = await guard.acheck("Returns take 30 days.", context=f"Returns take {days} days.")
    return [os.getpid(), report.ok, report.error]
"""


@pytest.mark.model
def test_a_server_with_two_workers(tmp_path):
    (tmp_path / "application.py").write_text(APPLICATION)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, number = f"http://127.0.0.1:{listener.getsockname()[1]}/", listener.fileno()
        options = (
            f"application:app --workers 2 --fd {number} --timeout-worker-healthcheck 120 --no-access-log"
        )
        server = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", *options.split()], cwd=tmp_path, pass_fds=[number]
        )

        def ask(days):
            return httpx.get(url, params={"days": days}, timeout=PATIENCE, trust_env=False).json()

        def workers():
            with ThreadPoolExecutor(8) as clients:
                replies = list(clients.map(ask, [30, 45] * 4))
            assert [reply[1:] for reply in replies] == [[True, None], [False, None]] * 4
            return {reply[0] for reply in replies}

        try:
            first = psutil.Process(min(workers()))
            first.suspend()  # or else the system may hand it every request
            try:
                until(lambda: first.status() == psutil.STATUS_STOPPED)
                assert first.pid not in workers()
            finally:
                first.resume()
        finally:
            server.terminate()
            server.wait()


def rewrite(**changes):
    return lambda data: json.dumps({**json.loads(data), **changes}).encode()


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (MANIFEST, lambda data: data[:30], "damaged"),
        (MANIFEST, lambda data: b"[]", "damaged"),
        (MANIFEST, rewrite(format=99, more=1), "newer"),
        (MANIFEST, rewrite(threshold="high"), "damaged"),
        (MANIFEST, rewrite(slope=-1), "damaged"),
        (MANIFEST, rewrite(intercept=float("nan")), "damaged"),
        (MANIFEST, rewrite(base=None), "damaged"),
        (WEIGHTS, lambda data: data[:-1000], "damaged"),
        (WEIGHTS, lambda data: b"version https://git-lfs", "damaged"),
    ],
)
def test_a_damaged_or_newer_checker_is_named_as_such(tmp_path, name, damage, message):
    shutil.copytree(SHIPPED, folder := tmp_path / "checker")
    (folder / name).write_bytes(damage((folder / name).read_bytes()))
    with pytest.raises(HalluguardError, match=message):
        Support(checker=folder)


@pytest.mark.model
def test_users_text_stays_out_of_logs_and_errors(caplog, capfd):
    caplog.set_level(logging.DEBUG)
    secret, guard = "Zanzibar", Guard(on_flag="raise")
    calls = [
        lambda: guard.check(f"{secret} pays 90.", context=f"{secret} pays 30.", prompt=secret),
        lambda: guard.check(f"{secret} pays.", context=f'{"[" * 300}"{secret}"{"]" * 300}'),
        lambda: guard.check(f"{secret} " * 200_000),
        lambda: guard.check("Yes.", context=[secret.encode()]),
        lambda: guard.check("Yes.", prompt=[secret]),
        lambda: list(guard.stream([{"text": secret}])),
    ]
    for call in calls:
        with pytest.raises(HalluguardError) as raised:
            call()
        assert secret not in f"{raised.value} {raised.value!r}"
    assert secret not in caplog.text + "".join(capfd.readouterr())
