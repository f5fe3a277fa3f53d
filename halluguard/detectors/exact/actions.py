"""Hold what an agent says it did against its calls. Only what is certain is a fault."""

import re
from collections.abc import Iterator

from halluguard.evidence.cells import key_words
from halluguard.evidence.passages import Evidence
from halluguard.evidence.tools import only_reads
from halluguard.text.words import stems

# The last of these are also said of an answer's own text, unless they are done to something of the user's.
_DEED = (
    r"(?:(?:now|just|successfully|also|gone ahead and) )*(?P<deed>(?:re)?(?:booked|scheduled)|reserved|sent"
    r"|cancel+ed|refunded|submitted|initiated|issued|transferred|escalated|charged|credited|deployed|filed"
    r"|restarted|e-?mailed|forwarded|(?:started|opened|closed|created|processed|placed)(?= your )"
    r"|(?:updated|changed|reset)(?= your (?:\w+ )?(?:address|password|order|booking|reservation|account)))\b"
)
_MINE = re.compile(rf"\bI(?:['’]ve| have)? {_DEED}")
_PASSIVE = re.compile(
    r"\b(?:ha(?:s|ve) (?:now )?been(?: successfully)?|w(?:as|ere) successfully) (?P<deed>\w+ed|sent)\b"
)
_NOT_SAID = re.compile(
    r"\b(?:no|not|nothing|none|if|once|when|after|until|unless|whether)\b|n['’]t\b|[\"“]", re.I
)


def undone(text: str, evidence: Evidence) -> Iterator[tuple[tuple[int, int], str]]:
    """Each claim in a sentence that something was done, which no call bears out, with the reason."""
    if not evidence.turns:  # without the messages, nothing is known of the calls
        return
    results = [turn for turn in evidence.turns if turn.role == "tool"]
    for claim in (*_MINE.finditer(text), *_PASSIVE.finditer(text)):
        deed = claim["deed"]
        if _NOT_SAID.search(text, 0, claim.start()) or text.endswith("?") or _is_reported(deed, evidence):
            continue
        matching = [turn for turn in results if stems(deed).keys() & stems(key_words(turn.tool)).keys()]
        acting = [turn for turn in results if not only_reads(turn.tool) or "query" in turn.tool.lower()]
        is_the_job = claim.re is _MINE or stems(deed).keys() & stems(evidence.prompt).keys()
        tried = [turn for turn in matching if turn in acting] or (acting if is_the_job else [])
        if tried and all(turn.failed for turn in tried):
            yield claim.span(), f'"{claim[0]}": the call of {tried[-1].tool} failed'
        elif claim.re is _MINE and not acting:
            yield claim.span(), f'"{claim[0]}": no tool was called to do this'


def _is_reported(deed: str, evidence: Evidence) -> bool:
    """Whether a source or the user speaks of it as done. Instructions, errors and wishes do not count."""
    said = " ".join([evidence.prompt, *(turn.text for turn in evidence.turns if turn.role == "user")])
    if re.search(rf"\b(?:I|we|was|were|been|have|has|already)(?:['’]ve)? {deed}", said, re.I):
        return True
    silent = {turn.passage for turn in evidence.turns if turn.role in ("system", "user") or turn.failed}
    texts = (passage.text for number, passage in enumerate(evidence.passages) if number not in silent)
    return any(re.search(rf"(?<!\bbe )(?<!not ){deed}", text, re.I) for text in texts)
