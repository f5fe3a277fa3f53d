"""Files from the model hub, and the folder where we keep what we derive from them."""

import os
from dataclasses import dataclass
from pathlib import Path

from halluguard.errors import ModelError


@dataclass(frozen=True, slots=True)
class Repository:
    """A model on the hub, or a folder."""

    name: str
    revision: str | None = None

    def file(self, filename: str) -> str:
        """The path of one file. At a pinned revision, a cached file costs no request."""
        if Path(self.name).is_dir():
            return str(Path(self.name, filename))
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        try:
            # The download call contacts the hub even when it has nothing to fetch.
            cached = self.revision and try_to_load_from_cache(self.name, filename, revision=self.revision)
            if cached and isinstance(cached, str):
                return cached
            return hf_hub_download(self.name, filename, revision=self.revision)
        except Exception as error:
            raise self.unavailable(error) from error

    def unavailable(self, error: Exception) -> ModelError:
        return ModelError(
            f"Cannot load the model {self.name} ({type(error).__name__}). Check its name. The first use "
            "downloads it from huggingface.co, so run once with a network, or copy a filled HF_HOME here."
        )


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
