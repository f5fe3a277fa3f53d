"""A real OpenAI-compatible server for tests and benchmarks: llama.cpp, on loopback.

`python -m benchmarks.llama_server MODEL` prints its URL, and serves until it is interrupted.
"""

import argparse
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from halluguard.models.hub import cache_folder

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOLS = Path(__file__).parent.parent / ".venv" / "tools" / "llama.cpp" / "bin"
HOW_TO_GET = "llama.cpp is missing. Run scripts/get-llama-cpp, or put llama-server on PATH."
STARTUP_SECONDS = 300

# Our end of the pipe closes even if we are killed, and the server then goes too.
_TIED_TO_STDIN = 'exec 3<&0; (read -r _ <&3; kill -9 $$) & exec "$@"'


def program(name: str) -> str | None:
    """The path of one of llama.cpp's programs. PATH comes first, as conda-forge's build lacks AVX."""
    return shutil.which(name) or shutil.which(name, path=TOOLS)


def converted(model: str, quantisation: str = "Q8_0") -> Path:
    """The GGUF file of a hub model. The first call makes it."""
    path = cache_folder("gguf") / f"{model.strip('/').replace('/', '--')}.{quantisation}.gguf"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            from benchmarks.gguf_file import WRITABLE, write_gguf

            partial = path.with_suffix(".partial")
            if quantisation in WRITABLE:
                write_gguf(model, partial, quantisation)
            else:
                command = [_required("llama-quantize"), converted(model, "F16"), partial, quantisation]
                done = subprocess.run(list(map(str, command)), capture_output=True, errors="replace")
                if done.returncode:
                    raise RuntimeError(f"llama-quantize failed:\n{done.stderr[-2000:]}")
            partial.rename(path)
    return path


@contextmanager
def serve(
    model: str = SMALLEST,
    *,
    slots: int = 4,
    threads: int = 1,
    context: int = 4096,
    quantisation: str = "Q8_0",
    grammar: str = "",
) -> Iterator[str]:
    """Serve a hub model, and give the base URL. `slots` requests run at once, with `context` tokens each.

    `grammar`, in GBNF, binds each reply whose request has none of its own.
    """
    options = {
        "--model": converted(model, quantisation),
        "--alias": model,
        "--host": "127.0.0.1",
        "--port": 0,  # the system picks a free one, and the log names it
        "--parallel": slots,
        "--ctx-size": slots * context,
        "--threads": threads,
        "--cache-ram": 1024,  # MiB of idle prompts
        "--grammar": grammar,
    }
    command = [_required("llama-server"), *(str(word) for option in options.items() for word in option)]
    with (
        tempfile.NamedTemporaryFile(suffix=".log") as log,
        subprocess.Popen(
            ["sh", "-c", _TIED_TO_STDIN, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        ) as server,
    ):
        try:
            yield _address(server, Path(log.name)) + "/v1"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def _required(name: str) -> str:
    if path := program(name):
        return path
    raise FileNotFoundError(HOW_TO_GET)


def _address(server: subprocess.Popen[bytes], log: Path) -> str:
    """Wait until the model is loaded."""
    deadline = time.monotonic() + STARTUP_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if found := re.search(r"server is listening on (http://\S+)\s", log.read_text(errors="replace")):
            return found[1]
        time.sleep(0.1)
    raise RuntimeError(f"llama-server did not start:\n{log.read_text(errors='replace')[-2000:]}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=SMALLEST)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--quantisation", default="Q8_0")
    with suppress(KeyboardInterrupt), serve(**vars(parser.parse_args())) as url:
        print(url, flush=True)
        signal.pause()
