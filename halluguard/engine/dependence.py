"""Which sentences cannot stand without one that was withheld before them."""

from dataclasses import dataclass, replace

from halluguard.text.instructions import (
    cautions,
    follows_on,
    is_bare_code,
    is_command,
    is_urgent,
    qualifies,
    sets_terms,
)
from halluguard.text.language import is_foreign
from halluguard.text.pronouns import Antecedents, Link, opens_with_pronoun
from halluguard.text.smalltalk import is_bare_answer, is_courtesy
from halluguard.text.split.splitter import Piece


@dataclass(frozen=True, slots=True)
class Losses:
    """What has been withheld so far, as far as a later sentence could rest on it."""

    antecedents: Antecedents
    previous: bool = False  # the sentence just before
    terms: int | None = None  # the line of a warning or a condition, while it holds for the commands after it
    lead_ins: frozenset[int] = frozenset()  # the lines of those without which their children would mislead

    def link(self, piece: Piece) -> Link:
        """How this piece would read if it were shown now. A caution never goes with what stood before it."""
        if not (sentence := piece.sentence):
            return Link.SOUND
        text = sentence.text
        if not self.lead_ins.isdisjoint(piece.place.parents):
            return Link.LOOSE if _is_prose(piece) and is_urgent(text) else Link.BROKEN
        if sentence.block == "code" or (is_bare_code(text) and piece.place.series is None):
            return Link.BROKEN if self.previous or self.terms is not None else Link.SOUND
        link = (
            self._link(text, piece.first and piece.place.series is not None)
            if _is_prose(piece)
            else Link.SOUND
        )
        return Link.LOOSE if link is Link.BROKEN and cautions(text) else link

    def _link(self, text: str, opens_item: bool) -> Link:
        # A withheld item leaves a mark, so the next one does not seem to follow from something else.
        if self.previous and (not opens_item or self.terms is not None) and follows_on(text):
            return Link.BROKEN
        if self.previous and not opens_item and is_bare_answer(text):
            return Link.BROKEN
        if self.terms is not None and is_command(text) and (not opens_item or "`" in text):
            return Link.BROKEN
        if self.previous and is_foreign(text):  # its pronouns cannot be followed
            return Link.LOOSE
        link = self.antecedents.link(text)
        return min(link, Link.LOOSE) if opens_item and not opens_with_pronoun(text) else link

    def dropped(self, piece: Piece) -> "Losses":
        if not (piece.sentence and _is_prose(piece)):
            return replace(self, previous=True)
        text, line = piece.sentence.text, piece.place.line
        binds = piece.role != "text" and piece.sentence.kind != "heading" and qualifies(text)
        lead_ins = self.lead_ins.intersection(piece.place.parents).union([line] if binds else [])
        return Losses(
            self.antecedents.dropped(text), True, line if sets_terms(text) else self.terms, lead_ins
        )

    def shown(self, piece: Piece, *, has_claim: bool) -> "Losses":
        if not (piece.sentence and _is_prose(piece)):
            return replace(self, previous=False)
        # A warning holds through the rest of its paragraph, and through a lead-in such as "To go on:".
        leads_on = piece.role != "text" and piece.sentence.kind != "heading"
        terms = self.terms if leads_on or piece.place.line == self.terms else None
        text = piece.sentence.text
        says_something = has_claim or text.endswith("?") or (text.count(" ") > 3 and not is_courtesy(text))
        antecedents = self.antecedents.shown(text) if says_something else self.antecedents
        return Losses(antecedents, self.previous and not (says_something or leads_on), terms, self.lead_ins)


def _is_prose(piece: Piece) -> bool:
    return piece.sentence is not None and piece.sentence.kind in ("prose", "item", "heading")
