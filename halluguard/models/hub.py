"""Files from the model hub, and the folder where we keep what we derive from them."""

import errno
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from halluguard.errors import ModelError

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_UNWRITABLE = (errno.ENOSPC, errno.EACCES, errno.EROFS)
_CUT_SHORT = ("Consistency check failed", "CAS Client Error", "File reconstruction error")


@dataclass(frozen=True, slots=True)
class Repository:
    """A model on the hub, or a folder."""

    name: str
    revision: str | None = None

    def file(self, filename: str) -> str:
        """The path of one file, which is downloaded with a progress bar if need be."""
        from huggingface_hub import hf_hub_download

        if Path(self.name).is_dir():
            return str(Path(self.name, filename))
        try:
            return self._cached(filename) or hf_hub_download(self.name, filename, revision=self.revision)
        except Exception as error:
            raise self.unavailable(error) from error

    def weight_files(self) -> list[str]:
        """The path of the one safetensors file, or of each shard that a large model's index lists."""
        if not (Path(self.name, _INDEX).is_file() or self._cached(_INDEX)):
            try:
                return [self.file(_WEIGHTS)]
            except ModelError as error:
                if not _is_caused_by(error, "RemoteEntryNotFoundError"):
                    raise
        shards = json.loads(Path(self.file(_INDEX)).read_bytes())["weight_map"].values()
        return [self.file(shard) for shard in sorted(set(shards))]

    def _cached(self, filename: str) -> str | None:
        """At a pinned revision, a cached file needs no request, though the download call would make one."""
        from huggingface_hub import try_to_load_from_cache

        found = self.revision and try_to_load_from_cache(self.name, filename, revision=self.revision)
        return found if isinstance(found, str) else None

    def unavailable(self, error: BaseException) -> ModelError:
        """Why a model could not be had, and what to do."""
        if full := next((e for e in _causes(error) if getattr(e, "errno", None) in _UNWRITABLE), None):
            advice = f"{os.strerror(full.errno)}. Set HF_HOME to a writable folder with room for it."
        elif _is_caused_by(error, "LocalEntryNotFoundError", "OfflineModeIsEnabled"):
            advice = (
                "It is not in the cache, and huggingface.co cannot be reached. Run once with a network, as "
                "`halluguard prepare` does, or copy a filled HF_HOME here."
            )
        elif was_cut(error):
            advice = "Its download was cut short. Check the connection, and run again."
        else:
            advice = "Check its name, and for a private or gated model, set HF_TOKEN."
        return ModelError(f"Cannot load the model {self.name} ({type(error).__name__}). {advice}")


def was_cut(error: BaseException) -> bool:
    """Whether a download began and did not end. The hub's client says so in words for a short file."""
    broke = _is_caused_by(error, "TransportError", "ConnectionError", "TimeoutError")
    return broke or any(words in str(cause) for cause in _causes(error) for words in _CUT_SHORT)


def _is_caused_by(error: BaseException, *names: str) -> bool:
    """By the name of a class, since the hub's client has changed its HTTP library more than once."""
    return any(kind.__name__ in names for cause in _causes(error) for kind in type(cause).__mro__)


def _causes(error: BaseException | None) -> Iterator[Any]:
    while error is not None:
        yield error
        error = error.__cause__


def cache_folder(name: str) -> Path:
    """A folder under `HALLUGUARD_CACHE`, or else under the user's cache."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("HALLUGUARD_CACHE") or user_cache_path("halluguard"), name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ModelError(
            f"Cannot create {folder}: {error.strerror}. Set HALLUGUARD_CACHE to a folder that is writable."
        ) from error
    return folder
