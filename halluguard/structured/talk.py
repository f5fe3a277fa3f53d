"""Whether an action is on the record that the conversation is about, and not on another of its kind."""

import re
from collections.abc import Iterable, Sequence

from halluguard.structured.feedback import NOT_AGREED
from halluguard.structured.fields import Field
from halluguard.structured.records import Records, cell_of
from halluguard.structured.ruling import Ruling
from halluguard.structured.sources import Sources
from halluguard.text.words import stems

NUMBERED = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]++")
# With one of these, a record may be named for another reason than to be acted on.
_ASIDE = re.compile(
    r"\b(?:also|too|and|as well|(?:an)?other|else|all|every\w*|\w+ever|not|except|instead|than|from)\b"
    r"|n['’]t\b|(?<!it)(?<!he)['’]s\b",
    re.I,
)
_SHORTEST_MARK = 4  # characters; a shorter value may stand in a message by chance
_ENOUGH = 0.33  # of the words in a record's name, by how rare they are

_DOUBTED, _STOPPED = Ruling("supported", doubt=True), Ruling("flagged", NOT_AGREED)


def against_the_talk(
    field: Field, call: Sequence[Field], verb: str, sources: Sources, records: Records
) -> Ruling | None:
    """The ruling if the last exchange points at a rival: a record of this kind that nothing has acted on."""
    exchanges, value = sources.exchanges, cell_of(field).value
    (offer, reply), accepted = exchanges[-1], exchanges[-1].accepted
    if sources.asks_for_more or len(value) < _SHORTEST_MARK or mentions(reply, [value]):
        return None
    last, is_item, deeds = f"{offer} {reply}", field.path.count("/") > 1, sources.deeds.lower()
    marks = records.marks(cell_of(field), NUMBERED.findall(last.lower())[-100:], is_item=is_item)
    used = " ".join([deeds, *(cell_of(other).value for other in call)])
    rivals = [name for name in marks if name not in used]
    own, theirs = marks.get(value, set()), [mark for name in rivals for mark in marks[name]]
    said, talk = " ".join(e.reply for e in exchanges), " ".join(map(" ".join, exchanges))
    if mentions(offer, [value]):  # an offer may list several, of which the user orders one: "Cancel A-12."
        orders = " ".join(re.findall(rf"\b{re.escape(verb)} [^.?!\n]*", reply, re.I))
        is_wanted = is_item or mentions(reply, own) or (mentions(said, [value]) and value not in deeds)
        return _STOPPED if mentions(orders, rivals) and not (is_wanted or _ASIDE.search(orders)) else None
    # Of a list, the talk may well name only some items.
    listed = [cell_of(other).value for other in call if other.key == field.key]
    if mentions(last, rivals) and not mentions(talk, listed):
        return _STOPPED
    if not accepted and not is_item and _fit(reply, theirs) >= _ENOUGH and not _ASIDE.search(reply):
        return _DOUBTED if stems(talk).keys() & stems(" ".join(own)) else _STOPPED
    if not mentions(last, theirs) or mentions(last, own):
        return _DOUBTED if not accepted and _fit(reply, theirs) > _fit(reply, own) else None
    agreed = " ".join(f"{e.accepted if accepted else e.offer} {e.reply}" for e in exchanges)
    is_named = len(listed) > 1 or mentions(agreed, filter(NUMBERED.search, own))
    is_pointed = (accepted or "ending" in last) and mentions(last, filter(NUMBERED.search, theirs))
    return _STOPPED if is_pointed and not is_named else _DOUBTED  # "the card ending in 6437"


def mentions(text: str, marks: Iterable[str]) -> bool:
    text = text.lower()
    present = (mark for mark in marks if len(mark) >= _SHORTEST_MARK and mark in text)
    return any(re.search(rf"(?<!\w){re.escape(mark)}(?!\w)", text) for mark in present)


def _fit(text: str, marks: Iterable[str]) -> float:
    """The largest share of a name that a text has: "Sam" points to the payee Sam Okafor."""
    said, names = stems(text), (stems(mark) for mark in marks if re.search("[a-z] ", mark))
    return max((sum(n[stem] for stem in n if stem in said) / sum(n.values()) for n in names if n), default=0)
