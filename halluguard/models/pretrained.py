"""The one loader of transformers' models, configs and tokenizers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import transformers

from halluguard.errors import ModelError
from halluguard.models.hub import Repository, was_cut

_loading = threading.Lock()


def load_pretrained(kind: Any, source: Repository, **options: Any) -> Any:
    """Call `kind.from_pretrained`. Files in the cache are used as they are, so a start needs no network."""
    options |= {"revision": source.revision, "trust_remote_code": False}
    if kind not in (transformers.AutoConfig, transformers.AutoTokenizer):
        options["use_safetensors"] = True
    with _without_loading_bar():
        with suppress(Exception):  # not cached, or only in part: the second attempt reports a real fault
            if _is_whole(loaded := kind.from_pretrained(source.name, local_files_only=True, **options)):
                return loaded
        try:
            loaded = kind.from_pretrained(source.name, **options)
        except Exception as error:
            if "trust_remote_code" in str(error):
                cause = "needs code from its own repository, which halluguard never runs"
            elif "safetensors" in f"{type(error).__module__} {error}" and not was_cut(error):
                cause = "has no readable safetensors weights, and halluguard loads no others"
            else:
                raise source.unavailable(error) from error
            raise ModelError(f"{source.name} {cause}. Name another model, or serve it with vLLM.") from error
    if not _is_whole(loaded):
        raise ModelError(f"{source.name} has no tokenizer files. Save the tokenizer beside the weights.")
    return loaded


def _is_whole(loaded: Any) -> bool:
    """Given a config and no vocabulary, transformers builds a tokenizer of special tokens and a space."""
    is_tokenizer = isinstance(loaded, transformers.PreTrainedTokenizerBase)
    return not is_tokenizer or len(loaded.get_vocab().keys() - set(loaded.all_special_tokens)) > 1


@contextmanager
def _without_loading_bar() -> Iterator[None]:
    """Hide "Loading weights" for this call alone. Downloads, and the application's own bars, still show."""
    thread = threading.get_ident()

    def bar(make: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if threading.get_ident() == thread:
            return make(*args, **options | {"disable": True})
        return theirs(make, args, options) if theirs else make(*args, **options)

    with _loading:
        theirs = transformers.logging.set_tqdm_hook(bar)
        try:
            yield
        finally:
            transformers.logging.set_tqdm_hook(theirs)
