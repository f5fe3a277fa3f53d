"""Put a sentence before the checker: choose its evidence and context, and mark what is known exactly.

Training and inference both come through here, so the checker always reads the same kind of input.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from halluguard.detectors.exact import Facts
from halluguard.detectors.exact.finding import Finding
from halluguard.detectors.exact.working import Surroundings, carried
from halluguard.detectors.support.cited import CitedSources
from halluguard.detectors.support.premise import against_limits, paint, write_evidence
from halluguard.evidence.index import Embed, Index
from halluguard.evidence.passages import Evidence
from halluguard.evidence.snippets import prose_snippets
from halluguard.evidence.tools import only_reads
from halluguard.models.checker.pair import Mark, Pair
from halluguard.text.citations import find_citations
from halluguard.text.reading import Reading, plain, read
from halluguard.text.sentence import Sentence
from halluguard.text.words import leans, stems, terms
from halluguard.values.arithmetic import Operand, Pool
from halluguard.values.comparisons import comparisons
from halluguard.values.operands import Selection

_PROMPT_CHARACTERS = 220
_EARLIER_CHARACTERS = 130
_NOTE_CHARACTERS = 330
_THOROUGH_CHARACTERS = 1300
_PLAIN_CHARACTERS = 1500
_SHORT_REPLY = 45  # characters; it says too little to be judged without its question
_REPEATED = 0.7  # of a claim's words, by weight
_OF_THE_USER = re.compile(r"\b(?:yours?|you|user|customer's|the customer)\b", re.I)
_OF_AN_ACTION = re.compile(r"\b(?:I|[Ww]e|[Mm]y|[Dd]one|ha(?:s|ve) been|search\w*|query|request|sent|set)\b")
_OF_AN_OUTCOME = re.compile(
    r"\b(?:I['’]ve|I have|ha(?:s|ve) been|now|done|set|complete\w*|success\w*)\b", re.I
)
_OF_A_WORK = re.compile(r"\b(?:cit[ei]|referen|bibliog|titled|publish|et al|(?:19|20)\d\d\b)", re.I)
_ASKS_OR_INSTRUCTS = re.compile(
    r"(?:please |briefly )?(?:write|summari[sz]e|answer|describe|explain|list|show|give|provide|create|"
    r"compare|keep|make|use|include|base|tell|is|are|was|were|do|does|did|can|could|will|would|should|has|have|"
    r"what|when|where|who|why|how|which)\b|.*\?",
    re.I,
)
# Only a sentence that may compare or count is worth the tokens of a table's rankings.
_COMPARES = re.compile(
    r"\b(?:(?!requ|inter|sugg|gu)\w{2,}est|(?:high|low|cheap|fast|slow|larg|small|bigg|bett|few|long)er|"
    r"most|least|best|worst|top|bottom|first|second|third|last|more|less|than|only|all|"
    r"every|each|both|none|two|three|four|five|six|\d+ of|up|down|above|below|under|ahead|behind|short|"
    r"beat\w*|miss\w*|hit|met|lead\w*|led|trail\w*|r[io]se|ris\w+|f[ae]ll\w*|gr[eo]w\w*|shr[aiu]nk\w*|"
    r"\w+creas\w+|declin\w+|drop\w*|dip\w*|peak\w*|improv\w+|exceed\w*|follow\w+|flat|tied?)\b",
    re.I,
)
_FOUND = {Mark.WORD_SHOWN, Mark.WORD_ELSEWHERE, Mark.VALUE_SHOWN, Mark.VALUE_ELSEWHERE, Mark.VALUE_DERIVED}
_VALUE_MARKS = {
    "same": Mark.VALUE_ELSEWHERE,
    "derived": Mark.VALUE_DERIVED,
    "user": Mark.VALUE_PROMPT,
    "absent": Mark.VALUE_NEW,
    "conflict": Mark.VALUE_CONFLICT,
}


@dataclass(frozen=True, slots=True)
class Brief:
    """A sentence, ready to be judged."""

    pair: Pair
    reading: Reading  # of which `pair.claim` is the text
    findings: list[Finding]  # with offsets into `pair.claim`
    snippets: list[int]  # in the index, best first
    miscited: bool  # it is shown only the sources that it cites, since it seems to rest on others
    hearsay: bool  # it repeats what the user asserted, and the chosen evidence has none of its words

    @property
    def is_plain(self) -> bool:
        """Whether nothing here casts doubt on it, and it fits a small model's window."""
        is_short = len(self.pair.premise) + len(self.pair.claim) <= _PLAIN_CHARACTERS
        doubted = self.miscited or self.hearsay or any(f.decisive or f.tentative for f in self.findings)
        return is_short and not doubted


class PairBuilder:
    """Writes the briefs for one answer, whose sentences must come in order."""

    def __init__(self, evidence: Evidence, embed: Embed) -> None:
        self.index = index = Index(evidence.passages, embed, evidence.prompt)
        self.cited = CitedSources(index)
        self._prompt = [(part.text, stems(part.text)) for part in prose_snippets(evidence.prompt)]
        self._prompt_stems = {stem for _, found in self._prompt for stem in found}
        texts = [snippet.text for snippet in index.snippets]
        self._facts = Facts(texts, evidence.prompt, unlisted=index.long_rows | index.invented)
        self._facts.citable = self.cited.count
        first_rows = {each.table: n for n, each in reversed(list(enumerate(index.snippets))) if each.table}
        self._first_rows = [first_rows[table] for table in sorted(first_rows, key=lambda t: -len(t.rows))[:2]]
        self._last_deed = self._deed_snippets(evidence)
        self._operands: dict[str, list[Operand]] = {}  # by sentence, those that it leaves for the next

    def brief(self, sentence: Sentence, *, thorough: bool = False) -> Brief:
        """A `thorough` brief holds far more evidence, for a second look."""
        reading = read(sentence)
        claim = reading.text
        prompt, earlier = self._prompt_for(claim), _earlier(sentence)
        around = f"{prompt} {earlier}"
        uncited = self.cited.others(list(find_citations(sentence.text)), claim)
        # What the model wrote into a call shows what it did, and nothing about the world.
        hidden = uncited if _OF_AN_ACTION.search(claim) else uncited | self.index.invented
        hidden = hidden if _OF_A_WORK.search(claim) else hidden | self.index.bibliography
        findings = self._facts.look_up(claim)
        values = [_holders(finding) for finding in findings]
        if _OF_AN_OUTCOME.search(claim) or (len(claim) < _SHORT_REPLY and not sentence.previous):
            values += self._last_deed
        snippets = self.index.search(
            claim,
            around=around,
            topic=" ".join(sentence.previous),
            values=[shown for holders in values if (shown := holders - hidden)],
            budget=_THOROUGH_CHARACTERS if thorough else min(480 + len(claim), 900),
            hidden=hidden,
            thorough=thorough,
        )

        tables = self._tables(snippets, claim, f"{earlier} {prompt}")
        # A sentence of worked-out values may share no word with the table that they came from.
        operands = tables or self._tables(self._first_rows, claim, f"{earlier} {prompt}")
        before = next((self._operands[t] for t in reversed(sentence.previous) if t in self._operands), [])
        findings = self._facts.work_out(claim, findings, self._surroundings(snippets, operands, before))
        if not thorough:  # a second look comes before the next sentence in a stream, and after it in a batch
            self._operands[sentence.text] = carried(before, sentence.text, findings)

        notes = []
        compares = _COMPARES.search(f"{claim} {around * (len(claim) < 30)}")
        if compares and tables and self._is_about(tables[0], snippets, claim):
            notes += _notes(tables[0], claim)
        if _OF_THE_USER.search(claim) or len(claim) < _SHORT_REPLY:
            notes += against_limits(prompt, [self.index.snippets[number].text for number in snippets[:3]])
        premise, marks = write_evidence(self.index, snippets, claim, findings, notes)
        for label, text, mark in (("User", prompt, Mark.PROMPT), ("Assistant", earlier, Mark.EARLIER)):
            if text:
                premise += f"{label}: {text} "
                marks += bytes([mark]) * (len(premise) - len(marks))
        claim_marks = self._claim_marks(claim, snippets, hidden, findings, notes)
        pair = Pair(premise.rstrip(), claim, bytes(marks), claim_marks)
        hearsay = _FOUND.isdisjoint(claim_marks) and len(self._prompt_parts(claim)) < len(self._prompt)
        return Brief(pair, reading, findings, snippets, bool(uncited), hearsay)

    def explain(self, finding: Finding, brief: Brief) -> str:
        """What the chosen evidence has in place of a value."""
        chosen = (self.index.snippets[number] for number in brief.snippets)
        return self._facts.explain(finding, brief.pair.claim, [(each.label, each.text) for each in chosen])

    def _deed_snippets(self, evidence: Evidence) -> list[set[int]]:
        """The result of the last call that changed something. "Done!" has no word to find it by."""
        tools = {n: str(p.metadata["tool"]) for n, p in enumerate(evidence.passages) if "tool" in p.metadata}
        last = max((number for number, tool in tools.items() if not only_reads(tool)), default=None)
        owned = [number for number, owner in enumerate(self.index.owners) if owner == last]
        return [{n} for n in owned if self.index.snippets[n].label.startswith("result")][:1]

    def _is_about(self, selection: Selection, snippets: Sequence[int], claim: str) -> bool:
        """Whether a sentence speaks of a table's figures, and not of a text in one of its rows."""
        best = (self.index.snippets[number] for number in snippets[:3])
        in_rows = any(each.table is selection.table and ";\n" in each.text for each in best)
        return in_rows or not stems(" ".join(selection.columns)).keys().isdisjoint(stems(claim))

    def _surroundings(
        self, numbers: Sequence[int], tables: Sequence[Selection], earlier: Pool
    ) -> Surroundings:
        chosen = {number: self.index.snippets[number] for number in numbers}
        named = {selection.table: selection.rows for selection in tables if selection.rows}
        others = {
            n for n, each in chosen.items() if each.table in named and each.row not in named[each.table]
        }
        return Surroundings([(n, 0, len(each.text)) for n, each in chosen.items()], tables, earlier, others)

    def _tables(self, snippets: Sequence[int], claim: str, around: str) -> list[Selection]:
        """The tables among the chosen snippets, each with the rows that the sentence or its context names."""
        chosen = [self.index.snippets[number] for number in snippets]
        found = []
        for table in dict.fromkeys(snippet.table for snippet in chosen if snippet.table):
            shown = [snippet.row for snippet in chosen if snippet.table is table]
            rows = table.rows_named(claim, shown) or table.rows_named(around, shown)
            found.append(Selection(table, rows, table.columns_named(claim, around)))
        return found[:2]

    def _prompt_parts(self, claim: str) -> list[tuple[str, dict[str, float]]]:
        """Without those that assert the claim, for which the checker would take the user's word."""
        if _OF_THE_USER.search(claim):
            return self._prompt
        wanted = stems(claim)
        return [(text, found) for text, found in self._prompt if not _asserts(text, found, wanted)]

    def _prompt_for(self, claim: str) -> str:
        """A short prompt whole. Of a long one, its last question and the parts most like the claim."""
        wanted, parts = stems(claim), self._prompt_parts(claim)
        if sum(len(text) for text, _ in parts) <= _PROMPT_CHARACTERS:
            return " ".join(text for text, _ in parts)
        shared = [sum(found[stem] for stem in wanted if stem in found) for _, found in parts]
        questions = [i for i, (text, _) in enumerate(parts) if text.endswith("?")]
        best = sorted(range(len(shared)), key=lambda i: (shared[i], i))[-2:]
        chosen = {*questions[-1:], *(i for i in best if shared[i] >= max(3.0, 0.25 * sum(wanted.values())))}
        return " ".join(parts[i][0] for i in sorted(chosen))

    def _claim_marks(
        self,
        claim: str,
        snippets: Collection[int],
        hidden: Collection[int],
        findings: Sequence[Finding],
        notes: Sequence[str],
    ) -> bytes:
        shown = {stem for number in snippets for stem in self.index.stems[number]} | set(
            stems(" ".join(notes))
        )
        passages = {self.index.owners[number] for number in snippets}
        marks = bytearray([Mark.CLAIM]) * len(claim)
        for term in terms(claim):
            if term.stem in shown:
                mark = Mark.WORD_SHOWN
            elif self.index.passage_has(term.stem, passages, hidden):
                mark = Mark.WORD_ELSEWHERE
            else:
                mark = Mark.WORD_PROMPT if term.stem in self._prompt_stems else Mark.WORD_NEW
            paint(marks, term.start, term.end, mark)
        for finding in findings:
            holders = _holders(finding)
            in_view = finding.status == "same" and (not holders or not holders.isdisjoint(snippets))
            mark = Mark.VALUE_SHOWN if in_view else _VALUE_MARKS[finding.status]
            paint(marks, finding.start, finding.end, Mark.VALUE_ELSEWHERE if finding.tentative else mark)
        return bytes(marks)


def _holders(finding: Finding) -> set[int]:
    return {number for number, _, _ in finding.sources}


def _notes(selection: Selection, claim: str) -> list[str]:
    """What a table's rows have in common and how they rank, as far as there is room."""
    notes, room, wanted = list[str](), _NOTE_CHARACTERS, stems(claim)
    found = list(comparisons(*selection)) if len(selection.table.body) > 1 else []
    merits = [
        sum(wanted.get(stem, 0) for stem in stems(note)) - 1.5 * place for place, note in enumerate(found)
    ]
    for _, note in sorted(zip(merits, found, strict=True), reverse=True):
        if len(note) <= room and len(notes) < 3:
            notes.append(note)
            room -= len(note)
    return notes


def _asserts(text: str, found: Mapping[str, float], wanted: Mapping[str, float]) -> bool:
    """Whether a sentence of the prompt states most of a claim, and is no question or instruction."""
    if sum(weight for stem, weight in wanted.items() if stem in found) <= _REPEATED * sum(wanted.values()):
        return False
    return not _ASKS_OR_INSTRUCTS.match(text)


def _earlier(sentence: Sentence) -> str:
    """The lead-in, and the sentence that a pronoun points at. The rest of the answer would only distract."""
    parts = []
    if sentence.lead_in and (sentence.kind != "prose" or len(sentence.lead_in) < _EARLIER_CHARACTERS // 2):
        parts.append(plain(sentence.lead_in)[-_EARLIER_CHARACTERS:])
    if sentence.previous and leans(sentence.text):
        anchor = next((text for text in reversed(sentence.previous) if not leans(text)), sentence.previous[0])
        if anchor != sentence.lead_in:
            words = plain(anchor)
            cut = len(words) > _EARLIER_CHARACTERS
            parts.append(words[:_EARLIER_CHARACTERS].rpartition(" ")[0] + " ..." if cut else words)
    return " ".join(parts)
