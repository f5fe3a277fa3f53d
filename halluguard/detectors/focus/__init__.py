"""The Focus detector: how unsure is a proxy model of a sentence's keywords?"""

import hashlib
import os
import threading
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import safe_open

from halluguard.detectors.base import Detector, Scorer
from halluguard.detectors.focus.method import Method, Scores
from halluguard.errors import InputError, ModelError
from halluguard.evidence.passages import Evidence, read_evidence
from halluguard.imports import require_extra
from halluguard.models.generators import is_url
from halluguard.models.hub import Repository
from halluguard.text.parser import pipeline
from halluguard.text.split.splitter import split

if TYPE_CHECKING:
    from halluguard.models.proxies import Proxy
    from halluguard.models.proxies.idf import Corpus

DEFAULT_PROXY = Repository("HuggingFaceTB/SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac")
HEAD = Path(__file__).with_name("head.safetensors")  # `recipe.focus` writes it
HEAD_FORMAT = "1"

_RAW = 'For raw scores, use `Focus.scores`, or a guard with `on_flag="report", threshold=1`.'
_CALIBRATE = "run `halluguard calibrate --detector focus --proxy NAME` and pass `calibration=PATH`"
_CLOSED_BOOK = (
    "Without evidence, Focus has no default proxy or threshold: small proxies do no better than a sentence's "
    f"position. Pass `context=[...]`; or name a proxy of 7B parameters or more, {_CALIBRATE}; or use HalluSE "
    f'(detector="halluse"). {_RAW}'
)
_UNMEASURED = (
    f"Focus has a default threshold only for its own proxy and score, with evidence. So {_CALIBRATE}, or "
    f"pass `threshold=`. Without evidence, name a proxy of 7B parameters or more, or use HalluSE. {_RAW}"
)

_loading = threading.Lock()


class Focus(Detector):
    """A causal model, the proxy, reads the evidence and the answer once. Nothing is sampled.

    `proxy` is a hub name, a folder, the URL of a vLLM server, or a `Proxy`. With evidence, the default proxy
    has a fitted head, which gives the risk. In every other setting that is the paper's score, levelled so
    that it does not rise along the answer. `method=Method()` asks for the paper's score unchanged.
    `corpus` is a text file, one document a line, to count the IDF table from.
    """

    name = "focus"
    needs_evidence = False

    def __init__(
        self,
        proxy: "str | os.PathLike[str] | Proxy | None" = None,
        *,
        method: Method | None = None,
        corpus: str | os.PathLike[str] | None = None,
        device: str | None = None,
    ) -> None:
        require_extra("focus", "Focus", "torch", "transformers", "spacy")
        if not isinstance(method, Method | None):
            raise InputError("`method` must be a `Method`, as in `Method(tags=False)`.")
        self.method = method or Method(levelled=True)
        if corpus is not None and not (isinstance(corpus, str | os.PathLike) and self.method.idf):
            raise InputError("`corpus` must be the path of a text file, and needs a method with `idf` on.")
        self._source, self._device, self._corpus = _source(proxy, device), device, corpus
        self._has_head = self._source == DEFAULT_PROXY and method is None and corpus is None
        self.threshold = float(_head_settings()["threshold"]) if self._has_head else None

    @property
    def proxy(self) -> "Proxy":
        """It loads at first use, once for the whole process."""
        if isinstance(self._source, str | Repository):
            with _loading:
                return _load(self._source, self._device)
        return self._source

    @cached_property
    def corpus(self) -> "Corpus | None":
        from halluguard.models.proxies.idf import Corpus

        return None if self._corpus is None else Corpus(Path(self._corpus).expanduser())

    @cached_property
    def identity(self) -> str:
        if self._has_head:
            fingerprint = hashlib.sha256(HEAD.read_bytes()).hexdigest()[:8]
            return f"{self.name}:{Path(DEFAULT_PROXY.name).name}:head@{fingerprint}"
        method = self.method if self.proxy.gives_attention else replace(self.method, propagation=False)
        corpus = f",corpus@{self.corpus.fingerprint}" if self.corpus else ""
        return f"{self.name}:{self.proxy.name}:{method}{corpus}"

    def threshold_for(self, evidence: Evidence) -> float:
        if self.threshold is None:
            raise InputError(_UNMEASURED)
        if evidence.blank:
            raise InputError(_CLOSED_BOOK)
        return self.threshold

    def load(self) -> None:
        pipeline()
        self._start(Evidence(), fitted=self._has_head)

    def start(self, evidence: Evidence) -> Scorer:
        return self._start(evidence, fitted=self._has_head and not evidence.blank)

    def scores(self, answer: str, *, context: object = None, prompt: str | None = None) -> Scores:
        """The raw scores of `method`, for the answer, its sentences and their tokens. Code is left out."""
        from halluguard.detectors.focus.paper import score_answer

        if not isinstance(answer, str):
            raise InputError(f"The answer is of type {type(answer).__name__}. Pass its text as a string.")
        sentences = [sentence for sentence in split(answer) if sentence.kind != "verbatim"]
        return score_answer(
            self.proxy, read_evidence(context, prompt), sentences, [self.method], self.corpus
        )[0]

    def _start(self, evidence: Evidence, *, fitted: bool) -> Scorer:
        from halluguard.detectors.focus import head as focus_head
        from halluguard.detectors.focus import paper as focus_paper
        from halluguard.detectors.focus.reader import FocusScorer

        if fitted:
            review_from = float(_head_settings()["review_from"])
            return focus_head.scorer(self.proxy, focus_head.load_head(HEAD), evidence, review_from)
        reader = focus_paper.reader(self.proxy, evidence, [self.method], self.corpus)
        return FocusScorer(reader, partial(focus_paper.to_score, self.method))


def _source(proxy: Any, device: str | None) -> "str | Repository | Proxy":
    """A URL, a model to load, or a proxy that is ready."""
    if isinstance(proxy, str | os.PathLike | None):
        name = DEFAULT_PROXY.name if proxy is None else os.path.expanduser(proxy)
        if not name.strip():
            raise InputError("The proxy's name is empty. Pass a hub name, a folder or a vLLM server's URL.")
        if not is_url(name):
            return DEFAULT_PROXY if name == DEFAULT_PROXY.name else Repository(name)
        proxy = name
    else:
        from halluguard.models.proxies import Proxy

        if not isinstance(proxy, Proxy):
            raise InputError("`proxy` must be a hub name, a folder, a vLLM server's URL, or a `Proxy`.")
    if device is not None:
        raise InputError("`device` is for a proxy that Focus loads itself. Leave it out.")
    return proxy


@lru_cache(maxsize=4)
def _load(source: str | Repository, device: str | None) -> "Proxy":
    from halluguard.models.proxies import LocalProxy, VLLMProxy

    return VLLMProxy(source) if isinstance(source, str) else LocalProxy(source, device=device)


@cache
def _head_settings() -> dict[str, str]:
    with safe_open(HEAD, "numpy") as file:
        settings = file.metadata()
    if settings["format"] != HEAD_FORMAT:
        raise ModelError(f"{HEAD} is from another version of halluguard. Install halluguard again.")
    return settings
