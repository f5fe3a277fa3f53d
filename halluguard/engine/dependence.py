"""Which sentences cannot stand without one that was withheld before them."""

from dataclasses import dataclass, replace

from halluguard.text.instructions import follows_on, is_bare_code, is_command, qualifies, sets_terms
from halluguard.text.pronouns import Antecedents
from halluguard.text.smalltalk import is_bare_answer
from halluguard.text.split.splitter import Piece


@dataclass(frozen=True, slots=True)
class Losses:
    """What has been withheld so far, as far as a later sentence could rest on it."""

    antecedents: Antecedents
    previous: bool = False  # the sentence just before
    terms: int | None = None  # the line of a warning or a condition, while it holds for the commands after it
    lead_ins: frozenset[int] = frozenset()  # the lines of those without which their children would mislead

    def orphans(self, piece: Piece) -> bool:
        """Whether this piece would mislead, or make no sense, if it were shown now."""
        if not (sentence := piece.sentence) or not self.lead_ins.isdisjoint(piece.place.parents):
            return bool(sentence)
        if sentence.block == "code" or (is_bare_code(sentence.text) and piece.place.series is None):
            return self.previous or self.terms is not None
        if not _is_prose(piece):
            return False
        text, opens_item = sentence.text, piece.first and piece.place.series is not None
        # A withheld item leaves a mark, so the next one does not seem to follow from something else.
        if self.previous and not opens_item and (follows_on(text) or is_bare_answer(text)):
            return True
        if self.previous and self.terms is not None and follows_on(text):
            return True
        if self.terms is not None and is_command(text) and (not opens_item or "`" in text):
            return True
        return self.antecedents.dangles(text, opens_step=opens_item and piece.place.steps is not None)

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
        antecedents = self.antecedents.shown(piece.sentence.text) if has_claim else self.antecedents
        return Losses(antecedents, self.previous and not (has_claim or leads_on), terms, self.lead_ins)


def _is_prose(piece: Piece) -> bool:
    return piece.sentence is not None and piece.sentence.kind in ("prose", "item", "heading")
