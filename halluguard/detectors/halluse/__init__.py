"""HalluSE: does the model stand by each claim when it is asked about it afresh?"""

import copy
from functools import cached_property
from typing import Literal, get_args

from halluguard.claims import SplitterName, choose_splitter
from halluguard.detectors.base import Detector, Scorer
from halluguard.detectors.halluse.belief import THRESHOLD
from halluguard.errors import InputError, ModelError
from halluguard.evidence.passages import Evidence
from halluguard.imports import require_extra
from halluguard.models.generators import Generator, as_generator
from halluguard.models.generators.settings import require_count

Method = Literal["mixed", "paper"]

_NO_MODEL = (
    "HalluSE has no model to question. Pass `generator=` with the model that wrote the answer, or name one: "
    '`HalluSE(model="HuggingFaceTB/SmolLM2-1.7B-Instruct")`, or `--model` on the command line.'
)


class HalluSE(Detector):
    """Splits a sentence into claims, and asks a model about each.

    The "paper" method probes every claim: it asks for the claim's entity, and measures how answers scatter.
    "mixed" first asks whether the claim is true, and probes only if that leaves it open. With evidence, or a
    model that gives no log-probabilities, the two are the same.

    `model` is anything that `generator=` takes; without it, the answer's own generator is asked. A claim gets
    up to `questions` questions, each answered `samples` times in at most `max_tokens` tokens. `splitter` is
    "parser" or "model"; by default it is the parser, where spaCy's pipeline is installed.
    """

    name = "halluse"
    threshold = THRESHOLD
    needs_evidence = False
    max_batch = 1  # probes must not see a sentence that is about to be rejected

    def __init__(
        self,
        model: object = None,
        *,
        method: Method = "mixed",
        questions: int = 3,
        samples: int = 3,
        max_tokens: int = 16,
        splitter: SplitterName | None = None,
    ) -> None:
        require_extra("halluse", "HalluSE", "torch", "transformers")
        require_count("questions", questions)
        require_count("samples", samples, 2)
        require_count("max_tokens", max_tokens)
        if splitter not in (None, *get_args(SplitterName)):
            raise InputError(f'`splitter` is {splitter!r}. Pass "parser" or "model".')
        if method not in get_args(Method):
            raise InputError(f'`method` is {method!r}. Pass "mixed" or "paper".')
        self.method = method
        self.questions, self.samples, self.max_tokens = questions, samples, max_tokens
        self._model, self._splitter = model, splitter
        self.stops_at: float | None = None  # the threshold at which probing may end early

    @cached_property
    def generator(self) -> Generator:
        """The model that is asked. A name is loaded at the first use."""
        if self._model is None:
            raise ModelError(_NO_MODEL)
        return as_generator(self._model)

    @property
    def splitter(self) -> SplitterName:
        return self._splitter or choose_splitter()

    @property
    def identity(self) -> str:
        probes = f"{self.name}:{self.generator.name}:{self.splitter}:{self.questions}x{self.samples}"
        return probes if self.method == "paper" else f"{probes}:{self.method}"

    def with_generator(self, generator: Generator) -> "HalluSE":
        if self._model is not None:
            return self
        detector = copy.copy(self)
        detector._model = generator
        return detector

    def at_threshold(self, threshold: float | None) -> "HalluSE":
        detector = copy.copy(self)
        detector.stops_at = threshold
        return detector

    def load(self) -> None:
        from halluguard.models.nli import relations

        if self._model is not None:
            self.start(Evidence())
        choose_splitter()
        relations([])

    def start(self, evidence: Evidence) -> Scorer:
        from halluguard.detectors.halluse.probes import Prober
        from halluguard.detectors.halluse.scorer import HalluSEScorer

        prober = Prober(self.generator, evidence, self.samples, self.max_tokens)
        asks_first = self.method == "mixed" and evidence.blank
        return HalluSEScorer(prober, self.splitter, self.questions, self.stops_at, asks_first=asks_first)
