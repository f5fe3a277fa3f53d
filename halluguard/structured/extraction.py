"""What the exact rules make of each field of structured output."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import cached_property

from halluguard.structured import kinds
from halluguard.structured.amounts import in_currency
from halluguard.structured.decisions import Decisions
from halluguard.structured.fields import Field, Value
from halluguard.structured.locator import MOST_RIVALS, Locator
from halluguard.structured.moments import Moments, first_date, today_in
from halluguard.structured.ruling import FOREIGN, FREE, OPEN, Ruling
from halluguard.structured.sources import Sources
from halluguard.text.words import is_name, stems
from halluguard.values.arithmetic import Operand, derive
from halluguard.values.elapsed import as_date
from halluguard.values.scan import Quantity, find_quantities
from halluguard.values.units import is_currency, unit_named

_NEGATION = re.compile(r"\b(?:no|not|never|none|without|denie[sd]|negative|non)\b|n['’]t\b", re.I)
_REGION = re.compile(r"\b(?:country|state|region)$")
_REASONED = ("number", "percent", "duration", "time")  # values that the model may well arrive at by itself
_MOST_OPERANDS = 20


class Extraction:
    """The rules for one value. No rule reads meaning, so a reviewer, if there is one, sees every claim."""

    def __init__(self, fields: Sequence[Field], sources: Sources) -> None:
        self._sources, self._kinds = sources, {field: kinds.kind_of(field) for field in fields}
        self._where = Locator(self._kinds, sources)
        self._decisions = Decisions(self._kinds, sources, self._where)

    def rule(self, field: Field) -> Ruling:
        kind, decisions = self._kinds[field], self._decisions
        if kind in ("empty", "free") or decisions.is_own_id(field):
            return FREE
        if decisions.is_label(field):
            return self._grounds(field) if kind == "prose" else FREE
        if kinds.CITATION.search(field.key) and re.fullmatch(r"\[?\d{1,3}\]?", field.wording):
            return self._citation(field)
        if kind == "prose" or (kind == "phrase" and self._is_said(field)):
            return self._grounds(field) if decisions.is_grounds(field) else Ruling("prose")
        if not decisions.is_claim(field):
            return OPEN if decisions.is_mentioned(field) else FREE
        if kind in ("choice", "code"):
            return self._choice(field)
        return self._found(field) if self._where.lines(field) else self._missing(field)

    def _is_said(self, field: Field) -> bool:
        """Whether a few words are a sentence without its full stop."""
        if kinds.MESSAGE.search(field.key) or kinds.ANSWER.search(field.key):
            return True
        is_clause = len(field.wording.split()) > 2 and not kinds.CITATION.search(field.key)
        return is_clause and self._decisions.answers and not self._where.lines(field)

    def _grounds(self, field: Field) -> Ruling:
        """A decision and its grounds are the model's own. Only the values in them must be real."""
        findings = self._sources.findings(field.wording) if self._sources.evidence.has_content else []
        faults = [each.reason for each in findings if each.decisive and each.kind not in _REASONED]
        return Ruling("flagged", "; ".join(faults)) if faults else FREE

    def _citation(self, field: Field) -> Ruling:
        number = field.wording.strip("[]")
        if int(number) <= len(self._sources.evidence.passages) or self._sources.find_identifier(number):
            return FREE
        return Ruling("flagged", f"{number}: there is no such source")

    def _choice(self, field: Field) -> Ruling:
        """A choice is wrong only where the sources support another."""
        if is_currency(unit_named(field.wording)) and "currenc" in field.key:
            ruling = in_currency(field.wording, self._sources.quantities)
            return self._found(field) if ruling.outcome == "flagged" and self._where.lines(field) else ruling
        if isinstance(is_so := field.value, bool):
            return self._presumed(field, self._where.nearest(field.key), [not is_so], unattested=is_so)
        lines, home = self._where.lines(field), self._where.home(field)
        if not (others := [option for option in field.schema.choices if option != field.value]):
            return self._found(field) if lines else self._unspelled(field)
        if lines and field.record.listed and (not home or set(home) & set(lines)):
            return self._presumed(field, lines, [])  # the other options may be those of other records
        named = [option for option in others if isinstance(option, str) and self._has(option)]
        if not lines and (stated := next((each for each in named if self._is_stated(field, each)), None)):
            return Ruling("flagged", f"{field.wording}: the source says {stated}")
        rivals = named if lines or named else others
        return self._presumed(field, lines, rivals, unattested=field.schema.allows_null and not lines)

    def _unspelled(self, field: Field) -> Ruling:
        """A country's or an airport's code need not be in the sources, unless they use such codes."""
        rivals = self._where.rivals(field, self._where.home(field) or self._where.nearest(field.key))
        return self._presumed(field, [], rivals) if rivals else OPEN

    def _has(self, words: str) -> bool:
        return bool(self._sources.find_phrase(words.replace("_", " ")))

    def _is_stated(self, field: Field, option: str) -> bool:
        """Whether a document puts an option right after the key: "Freight prepaid"."""
        pattern = re.compile(rf"\b{re.escape(field.key)}:? {re.escape(option.replace('_', ' '))}\b", re.I)
        return not field.record.listed and any(map(pattern.search, self._decisions.documents))

    def _found(self, field: Field) -> Ruling:
        """A value that the sources hold may still be another record's, or another attribute's."""
        where = self._where
        lines, expected = where.lines(field), where.home(field) or where.nearest(field.key)
        is_one_of_many = where.subject(field.record) is field or field.is_item
        rivals = [] if is_one_of_many else where.rivals(field, expected or lines)
        if rivals and where.is_copied(field):
            return Ruling("flagged", f"{field.wording}: for this record the source says {rivals[0]}")
        places = (where.home(field), where.nearest(field.key))
        agreeing = next(filter(None, ([line for line in lines if line in place] for place in places)), [])
        texts = (self._sources.lines[line].text for line in agreeing or lines)
        is_negated = self._kinds[field] == "phrase" and all(map(_NEGATION.search, texts))
        is_astray = not agreeing and (bool(rivals and expected) or where.is_shared(field))
        return self._presumed(field, agreeing or lines, rivals, unattested=is_negated or is_astray)

    def _missing(self, field: Field) -> Ruling:
        """A value that the sources do not spell out may still follow from them."""
        kind, findings = self._kinds[field], self._sources.findings_for(field)
        # Twice a dose is no dose, so a measure is worked out only where its key says so.
        may_follow = kinds.SUMMED.search(field.key) or not any(
            finding.kind == "measure" for finding in findings
        )
        accepted = ("same", "derived") if may_follow else ("same",)
        is_known = kind != "phrase" and findings and all(finding.status in accepted for finding in findings)
        if kind == "identifier":  # the 3 of "db-prod-3" proves nothing
            is_known = is_known and len(findings[0].text) >= len(field.wording)
        if is_known or (may_follow and self._follows(field)):
            # A formula may be a coincidence, so a number is weighed against those that stand by its key.
            rivals = self._where.rivals(field, self._where.nearest(field.key)) if kind == "number" else []
            lines = [span[0] for span in findings[0].sources] if is_known else []
            is_copy = all(finding.status == "same" for finding in findings)
            is_sum = kinds.SUMMED.search(field.key) or kinds.is_money(field.key)
            is_guess = kind == "number" and not (is_copy or is_sum or findings[0].kind != "number")
            return self._presumed(field, lines, rivals, unattested=is_guess)
        conflicts = [finding.reason for finding in findings if finding.status == "conflict"]
        is_decisive = any(finding.decisive for finding in findings)
        # A small number may count things, or stand for "a", "no" or "II".
        is_count = kind == "number" and float(field.wording) in range(kinds.LARGEST_COUNT + 1)
        if kind == "phrase":
            names = [word for word in field.wording.split() if is_name(word.title()) and not word.islower()]
            # A skill or a diagnosis may be the full word for "k8s" or "HTN". A name must be there.
            is_term = (field.is_item or field.key.endswith("type")) and not kinds.NAMING.search(field.key)
            is_open = (is_term or all(map(self._has, names))) and not is_decisive
            is_open &= is_term or not self._fills_a_gap(field)
        else:
            is_open = not conflicts and (is_count or (kind == "moment" and not is_decisive))
        if not is_open and not conflicts and kind in ("number", "moment") and self._sources.are_foreign:
            return FOREIGN
        if not is_open:
            return Ruling("flagged", "; ".join(conflicts) or f"{field.wording}: not in the sources")
        if is_count and self._decisions.has_labels and not self._decisions.is_mentioned(field):
            return OPEN  # one more score among the labels
        return Ruling("ask", doubt=True, subject=self._subject(field))

    def _fills_a_gap(self, field: Field) -> bool:
        """Whether a name stands where the schema offers null, and the sources have no word of it or its key.

        A country or a state may follow from a town.
        """
        is_optional = bool(field.schema.options) and field.schema.allows_null
        is_silent = self._sources.lines_with.keys().isdisjoint(stems(field.wording))
        is_silent &= not self._decisions.is_mentioned(field)
        return is_optional and is_silent and field.wording.istitle() and not _REGION.search(field.key)

    def _follows(self, field: Field) -> bool:
        """Whether it is a day that the sources give in other words, or is worked out from its neighbours."""
        kind, quantities = self._kinds[field], find_quantities(field.statement)
        if kind != "number" or not quantities:
            return kind == "moment" and bool(quantities) and all(map(self._is_meant, quantities))
        beside = [f.statement for f in field.siblings if self._kinds[f] == "number" and self._where.lines(f)]
        row = [self._sources.lines[line].text for line in self._where.home(field)[:1]]
        pools = [[Operand(q, "") for text in texts for q in find_quantities(text)] for texts in (beside, row)]
        return derive(quantities[-1], [], [pool[:_MOST_OPERANDS] for pool in pools], strict=True) is not None

    def _is_meant(self, moment: Quantity) -> bool:
        if moment.kind == "time":
            return any(minute in (0, *self._moments.minutes) for (minute,) in moment.readings)
        return as_date(moment) in self._moments.days | self._moments.edges

    @cached_property
    def _moments(self) -> Moments:
        """A document's "tomorrow" counts from its own date."""
        texts = [source.text for source in self._sources.all]
        return Moments(
            "\n".join(texts), today_in(texts) or first_date(self._sources.quantities) or date.today()
        )

    def _presumed(
        self, field: Field, lines: Sequence[int], rivals: Sequence[Value], *, unattested: bool = False
    ) -> Ruling:
        return Ruling(
            "presumed" if rivals or unattested else "supported",
            evidence=self._sources.excerpts(self._sources.places(lines)),
            doubt=True,
            subject=self._subject(field),
            rivals=tuple(replace(field, value=rival).statement for rival in rivals[:MOST_RIVALS]),
            unattested=unattested,
        )

    def _subject(self, field: Field) -> str:
        subject = self._where.subject(field.record)
        return subject.statement if subject and subject is not field else ""
