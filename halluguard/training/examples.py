"""Examples: drafts as the network reads them, through the same briefing as at inference."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from halluguard.detectors.support.briefing import Brief, PairBuilder
from halluguard.models.checker.pair import Judgement, Pair
from halluguard.models.embedder import embedder
from halluguard.training.drafts import Draft


@dataclass(frozen=True, slots=True)
class Example:
    draft: Draft
    pair: Pair
    unsupported: bytes | None  # 1 for each unsupported character of the claim; None if they are not known
    views: tuple[Pair, ...] = ()
    taught: Judgement | None = None  # a teacher's, which is learned in place of the labels

    def targets(self) -> tuple[float, bool | None, Sequence[float] | None]:
        """The chance of being bad, whether it makes a claim, and each character's chance of being wrong."""
        if not self.taught:
            return self.draft.bad, self.draft.has_claim, self.unsupported
        return self.taught.risk, self.taught.has_claim, self.taught.by_character(len(self.pair.claim))


def make_examples(
    drafts: Sequence[Draft], advance: Callable[[int], None] = lambda count: None
) -> list[Example]:
    """One example for each draft, in order. Drafts with the same evidence share its index."""
    sharing = defaultdict(list)
    for position, draft in enumerate(drafts):
        passages = ((passage.text, str(passage.metadata)) for passage in draft.evidence.passages)
        sharing[draft.evidence.prompt, *passages].append(position)
    examples = {}
    for positions in sharing.values():
        briefer = PairBuilder(drafts[positions[0]].evidence, embedder())
        for position in positions:
            draft = drafts[position]
            brief = briefer.brief(draft.sentence, thorough=draft.thorough)
            views = (briefer.brief(replace(draft.sentence, text=view)).pair for view in draft.views)
            examples[position] = Example(draft, brief.pair, _unsupported(draft, brief), tuple(views))
        advance(len(positions))
    return [examples[position] for position in range(len(drafts))]


def _unsupported(draft: Draft, brief: Brief) -> bytes | None:
    if (spans := draft.spans) is None:
        return None
    return bytes(
        at is not None and any(low <= at < high for low, high in spans) for at in brief.reading.origin
    )
