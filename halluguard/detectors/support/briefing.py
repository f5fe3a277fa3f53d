"""Put a sentence before the checker: choose its evidence and context, and mark what is known exactly.

Training and inference both come through here, so the checker always reads the same kind of input.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import itemgetter

from halluguard.detectors.exact import Facts, Finding
from halluguard.evidence.index import Embed, Index
from halluguard.evidence.passages import Evidence
from halluguard.evidence.pasted import take_apart
from halluguard.evidence.snippets import prose_snippets
from halluguard.models.checker.pair import Mark, Pair
from halluguard.text.reading import Reading, plain, read
from halluguard.text.sentence import Sentence
from halluguard.text.words import leans, stems, terms
from halluguard.values.quantity import Quantity

_PROMPT_CHARACTERS = 200
_EARLIER_CHARACTERS = 130
_REPEATED = 0.7  # of a claim's words, by weight
_OF_THE_USER = re.compile(r"\b(?:yours?|you|user|customer's|the customer)\b", re.I)
_INSTRUCTS = re.compile(
    r"(?:please |briefly )?(?:write|summari[sz]e|answer|describe|explain|list|show|give|provide|create|"
    r"compare|keep|make|use|include|base)\b",
    re.I,
)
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


class PairBuilder:
    """Writes the briefs for one answer, whose sentences must come in order."""

    def __init__(self, evidence: Evidence, embed: Embed) -> None:
        self.index = Index(evidence.passages, embed)
        self._prompt = [(part.text, stems(part.text)) for part in prose_snippets(evidence.prompt)]
        self._prompt_stems = {stem for _, found in self._prompt for stem in found}
        # The exact checks read each passage as its snippets, joined. These lists lead back to the snippets.
        self._offsets: list[int] = []
        self._members: list[list[int]] = [[] for _ in evidence.passages]
        texts: list[list[str]] = [[] for _ in evidence.passages]
        for number, (owner, snippet) in enumerate(zip(self.index.owners, self.index.snippets, strict=True)):
            self._offsets.append(self._offsets[-1] + len(texts[owner][-1]) if texts[owner] else 0)
            self._members[owner].append(number)
            after = evidence.passages[owner].text[snippet.end : snippet.end + 4]
            texts[owner].append(snippet.text + ("\n\n" if after.count("\n") > 1 else "\n"))
        self._facts = Facts(["".join(text) for text in texts], evidence.prompt)

    def brief(self, sentence: Sentence) -> Brief:
        reading = read(sentence)
        claim = reading.text
        findings = self._facts.check(claim)
        prompt, earlier = self._prompt_for(claim), _earlier(sentence)
        holders = [{self._locate(*span)[0] for span in finding.sources} for finding in findings]
        # Each operand of a sum is needed, where any one holder of a plain value will do.
        values = [
            group
            for finding, held in zip(findings, holders, strict=True)
            for group in ([{number} for number in sorted(held)] if finding.status == "derived" else [held])
            if group
        ]
        snippets = self.index.search(
            claim,
            around=f"{prompt} {earlier}",
            topic=" ".join(sentence.previous),
            values=values,
            budget=min(330 + 2 * len(claim), 900),
        )

        premise, marks = self._evidence(snippets, claim, findings)
        for label, text, mark in (("User", prompt, Mark.PROMPT), ("Assistant", earlier, Mark.EARLIER)):
            if text:
                premise += f"{label}: {text} "
                marks += bytes([mark]) * (len(premise) - len(marks))
        claim_marks = self._claim_marks(claim, snippets, zip(findings, holders, strict=True))
        return Brief(Pair(premise.rstrip(), claim, bytes(marks), claim_marks), reading, findings, snippets)

    def explain(self, finding: Finding, brief: Brief) -> str:
        """What the chosen evidence has in place of a value."""
        spans = [
            (self.index.owners[n], self._offsets[n], self._offsets[n] + len(self.index.snippets[n].text))
            for n in brief.snippets
        ]
        return self._facts.explain(finding, spans)

    def _locate(self, passage: int, start: int, end: int) -> tuple[int, int, int]:
        """The snippet that holds a span of the exact checks' text, and the span within it."""
        members = self._members[passage]
        number = members[bisect_right(members, start, key=self._offsets.__getitem__) - 1]
        return number, start - self._offsets[number], end - self._offsets[number]

    def _prompt_for(self, claim: str) -> str:
        """A short prompt whole. Of a long one, its last question and the part most like the claim."""
        wanted, parts = stems(claim), self._prompt
        if not _OF_THE_USER.search(claim):  # the checker would take the user's word for it
            parts = [(text, found) for text, found in parts if not _asserts(text, found, wanted)]
        if sum(len(text) for text, _ in parts) <= _PROMPT_CHARACTERS:
            return " ".join(text for text, _ in parts)
        shared = [sum(found[stem] for stem in wanted if stem in found) for _, found in parts]
        questions = [i for i, (text, _) in enumerate(parts) if text.endswith("?")]
        best = max(range(len(shared)), key=shared.__getitem__)
        chosen = {*questions[-1:], *([best] if shared[best] >= max(4.0, 0.3 * sum(wanted.values())) else [])}
        return " ".join(parts[i][0] for i in sorted(chosen))

    def _evidence(self, snippets: list[int], claim: str, findings: list[Finding]) -> tuple[str, bytearray]:
        """The snippets as text: the best passage first, and each passage in its own order.

        What the exact checks worked out is written in, so that the checker need not convert or add up.
        """
        equal = defaultdict(list)
        for finding in findings:
            for span in finding.sources if finding.status != "conflict" else ():
                number, start, end = self._locate(*span)
                equal[number].append((start, end, finding))
        owners, wanted = self.index.owners, stems(claim)
        rank = {owners[number]: -position for position, number in enumerate(reversed(snippets))}
        text, painted, last = "", [], None
        for number in sorted(snippets, key=lambda number: (rank[owners[number]], number)):
            snippet = self.index.snippets[number]
            if last is not None and owners[last] != owners[number]:
                text += "| "
            elif last is not None and last != number - 1:
                text += "... "
            if (label := snippet.label.rstrip(":")) and label not in text[-len(label) - 300 :]:
                text += f"{label}: "
            written, position, last = snippet.text.replace("\n", " "), 0, number
            for start, end, finding in sorted(equal[number], key=itemgetter(0, 1)):
                if start >= position:
                    text += written[position:start]
                    value = _respelled(written[start:end], finding)
                    painted.append((len(text), len(text) + len(value)))
                    text, position = text + value, end
            text += written[position:] + (" " if written[-1:] in ".!?:" else ". ")
        for finding in findings:
            if finding.status == "derived":
                painted.append((len(text), len(text) + len(finding.reason)))
                text += finding.reason.replace(": ", " = ", 1) + ". "
        marks = bytearray([Mark.EVIDENCE]) * len(text)
        for term in terms(text):
            if term.stem in wanted:
                _paint(marks, term.start, term.end, Mark.EVIDENCE_WORD)
        for start, end in painted:
            _paint(marks, start, end, Mark.EVIDENCE_VALUE)
        return text, marks

    def _claim_marks(
        self, claim: str, snippets: list[int], found: Iterable[tuple[Finding, set[int]]]
    ) -> bytes:
        shown = {stem for number in snippets for stem in self.index.stems[number]}
        passages = {self.index.owners[number] for number in snippets}
        marks = bytearray([Mark.CLAIM]) * len(claim)
        for term in terms(claim):
            if term.stem in shown:
                mark = Mark.WORD_SHOWN
            elif self.index.passage_has(term.stem, passages):
                mark = Mark.WORD_ELSEWHERE
            else:
                mark = Mark.WORD_PROMPT if term.stem in self._prompt_stems else Mark.WORD_NEW
            _paint(marks, term.start, term.end, mark)
        for finding, holders in found:
            in_view = finding.status == "same" and (not holders or not holders.isdisjoint(snippets))
            _paint(
                marks,
                finding.start,
                finding.end,
                Mark.VALUE_SHOWN if in_view else _VALUE_MARKS[finding.status],
            )
        return bytes(marks)


def _asserts(text: str, found: Mapping[str, float], wanted: Mapping[str, float]) -> bool:
    """Whether a sentence of the prompt states most of a claim, and is no question or instruction."""
    if sum(weight for stem, weight in wanted.items() if stem in found) <= _REPEATED * sum(wanted.values()):
        return False
    return not _INSTRUCTS.match(text) and bool(take_apart(text).documents)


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


def _respelled(source: str, finding: Finding) -> str:
    """A value of the evidence, with the claim's spelling if their digits differ: "90 minutes (1.5 hours)"."""
    value = finding.value
    if finding.status != "same" or not isinstance(value, Quantity) or value.per or value.kind == "year":
        return source
    ours, theirs = ("".join(filter(str.isdigit, text)) for text in (finding.text, source))
    if finding.text.lower() in source.lower() or theirs == (ours or f"{value.value:g}"):
        return source
    if value.kind == "time" and len(value.readings) == 1 and not value.hedge:
        return finding.text
    return f"{source} ({f'{value.hedge} {finding.text}'.strip()})"


def _paint(marks: bytearray, start: int, end: int, mark: Mark) -> None:
    marks[start:end] = bytes([mark]) * len(marks[start:end])
