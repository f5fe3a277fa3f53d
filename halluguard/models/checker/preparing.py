"""Making a checker's int8 graph once, and keeping it in the cache."""

import hashlib
import logging
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock

from halluguard.errors import ModelError
from halluguard.imports import require_torch
from halluguard.models.checker.blueprint import BLANKS, GRAPH, VERSION, Blueprint
from halluguard.models.checker.manifest import SHIPPED, WEIGHTS, Manifest, fingerprint
from halluguard.models.checker.weights import CheckerWeights
from halluguard.models.hub import cache_folder

_RETRY_SECONDS = 60  # after a failure, which may take seconds to find out

_failures: dict[Path, tuple[float, str]] = {}
logger = logging.getLogger(__name__)


def prepared_graph(checker: Path) -> Path:
    """The path of a checker's graph, with its weights."""
    folder, blueprint = _find_blueprint(checker)
    key = f"{fingerprint(folder, GRAPH, BLANKS)} {fingerprint(checker, WEIGHTS)}"
    return _made_once(key, partial(_fill, blueprint, folder, checker)) / GRAPH


def keep_blueprint(checker: Path) -> None:
    """Put the blueprint for another base beside a trained checker, which then runs anywhere without torch."""
    if (folder := _find_blueprint(checker)[0]) not in (SHIPPED, checker):
        for name in (GRAPH, BLANKS):
            shutil.copyfile(folder / name, checker / name)


def _find_blueprint(checker: Path) -> tuple[Path, Blueprint]:
    """The blueprint for a checker's base, and its folder: the shipped one, its own, or a new export."""
    base = Manifest.load(checker).repository
    for folder in (SHIPPED, checker):
        if blueprint := Blueprint.load(folder, base):
            return folder, blueprint
    # A base in a folder has no revision, and may have been replaced.
    files = sorted((file.name, file.stat().st_mtime_ns) for file in Path(base.name).glob("*.safetensors"))
    folder = _made_once(f"{VERSION} {base} {files}", partial(_export, checker))
    if not (blueprint := Blueprint.load(folder, base)):
        raise ModelError(f"The cached checker in {folder} is damaged. Delete that folder.")
    return folder, blueprint


def _made_once(key: str, make: Callable[[Path], None]) -> Path:
    """A folder in the cache. Of several processes that start at once, one makes it and the others wait."""
    cache = cache_folder("checkers")
    folder, draft = cache / hashlib.sha256(key.encode()).hexdigest()[:16], cache / "draft"
    if folder.is_dir():
        return folder
    if (failure := _failures.get(folder)) and time.monotonic() < failure[0]:
        raise ModelError(failure[1])
    try:
        with FileLock(cache / "draft.lock"):
            shutil.rmtree(draft, ignore_errors=True)  # left by a process that was killed
            if not folder.is_dir():
                draft.mkdir()
                try:
                    make(draft)
                    draft.rename(folder)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    except ModelError as error:
        _failures[folder] = time.monotonic() + _RETRY_SECONDS, str(error)
        raise
    except OSError as error:
        raise ModelError(
            f"Cannot write to {cache}: {error.strerror}. Set HALLUGUARD_CACHE to a writable folder."
        ) from error
    return folder


def _fill(blueprint: Blueprint, folder: Path, checker: Path, target: Path) -> None:
    weights = CheckerWeights(checker)
    try:
        blueprint.fill(folder, weights, target)
    except Exception as error:  # safetensors, numpy and ONNX Runtime share no narrower class
        if any(target.iterdir()):  # the weights were accepted, and writing them had begun
            raise OSError(0, "it may be full") from error
        raise ModelError(f"{checker / WEIGHTS} is damaged. Copy the folder again, or retrain.") from error


def _export(checker: Path, target: Path) -> None:
    base = Manifest.load(checker).base
    require_torch(f"The first use of a checker on {base}", "peft", "onnxscript")
    logger.warning("halluguard is exporting a graph for %s. This takes up to a minute, once.", base)
    command = [sys.executable, "-m", "halluguard.models.checker.export", str(checker), str(target)]
    with TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)
        with process:  # leaving this block closes the pipe, which stops the export
            status = process.wait()
        log.seek(0)
        last_line = log.read().decode(errors="replace").strip().rpartition("\n")[2]
    if status < 0:
        raise ModelError(
            "Preparing the checker was stopped by a signal. It needs about 3 GB of memory, once."
        )
    if status:
        raise ModelError(f"Cannot prepare the checker. {last_line}")
