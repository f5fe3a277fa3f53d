"""Minimal pairs, made from sentences known to be supported or from documents alone."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from halluguard.evidence.passages import Evidence
from halluguard.evidence.records import key_words, record_snippets
from halluguard.evidence.snippets import prose_snippets
from halluguard.text.sentence import Sentence
from halluguard.text.words import is_name, stems
from halluguard.training.drafts import Draft
from halluguard.training.edits import (
    WRONG,
    Edit,
    Editor,
    Material,
    add_detail,
    invent_reference,
    names,
    respell,
)

# These fit any sentence, and would crowd out the rest.
_RARELY: dict[Editor, float] = {add_detail: 0.25, invent_reference: 0.04}
_NO_CLAIM = (
    "I couldn't find anything about {} in the documents.",
    "Sorry, the sources I have don't cover {}.",
    "Would you like to know more about {}?",
    "Thanks for asking about {}!",
    "Here is what I found on {}:",
)


def edited(drafts: Sequence[Draft], random: Random) -> Iterator[Draft]:
    """For each supported draft, one wrong twin and, where a value can be respelled, one right twin."""
    strangers = [draft.sentence.text for draft in drafts]
    for draft in drafts:
        text = draft.sentence.text
        source = "\n".join(passage.text for passage in draft.evidence.passages)[:20_000]
        material = Material(source, strangers, random)
        editors = [editor for editor in WRONG if random.random() < _RARELY.get(editor, 1)]
        random.shuffle(editors)
        for editor in editors:
            if edits := [edit for edit in editor(text, material) if edit.apply(text) not in source]:
                yield _twin(draft, random.choice(edits), editor.__name__, bad=True)
                break
        if edits := respell(text, material):
            yield _twin(draft, random.choice(edits), "respell", bad=False)


def from_document(evidence: Evidence, group: str, random: Random, count: int = 3) -> Iterator[Draft]:
    """Up to `count` drafts of each kind from a source without an answer. `edited` adds twins for the good."""
    evidence = Evidence(evidence.passages)

    def draft(text: str, origin: str, *, bad: bool = False, after: str = "") -> Draft:
        sentence = Sentence(0, len(text), text, previous=(after,) if after else ())
        return Draft(sentence, evidence, group, bad, None if bad else (), origin=origin)

    prose: list[str] = []
    for passage in evidence.passages:
        if (snippets := record_snippets(passage.text)) is None:
            snippets = prose_snippets(passage.text)
            prose += [s.text for s in snippets if _stands_alone(s.text) and not s.leans]
            continue
        facts = list(_record_facts(json.loads(passage.text), random))
        for right, wrong in random.sample(facts, min(count, len(facts))):
            yield draft(right, "record")
            yield draft(wrong, "wrong_record", bad=True)

    picked = random.sample(prose, min(count, len(prose)))
    for text in picked:
        yield draft(text, "copy")
        other = random.choice(prose)
        if stems(text).keys().isdisjoint(stems(other)) and len(text + other) < 260:
            yield draft(f"{text[:-1]}, and {_continuing(other)}", "two_facts")
            link = random.choice(["because", "as a result of which", "which is why"])
            yield draft(f"{text[:-1]}, {link} {_continuing(other)}", "joined", bad=True)

    subjects = [(found[0], text) for text in prose if (found := _subject(text))]
    for name, text in random.sample(subjects, min(count, len(subjects))):
        pronoun = "They" + text.removeprefix(name)
        yield draft(pronoun, "pronoun", after=f"The source mentions {name}.")
        if others := [other for other, _ in subjects if stems(other).keys().isdisjoint(stems(text))]:
            yield draft(
                pronoun, "wrong_pronoun", bad=True, after=f"The source mentions {random.choice(others)}."
            )

    if picked and (topics := names(picked[0])):
        yield replace(draft(random.choice(_NO_CLAIM).format(topics[0][0]), "small_talk"), has_claim=False)


def _twin(draft: Draft, edit: Edit, origin: str, *, bad: bool) -> Draft:
    text = edit.apply(draft.sentence.text)
    spans = ((edit.start, edit.start + len(edit.text)),) if bad else ()
    sentence = replace(draft.sentence, text=text, end=draft.sentence.start + len(text))
    return Draft(sentence, draft.evidence, draft.group, bad, spans, origin=origin)


def _stands_alone(text: str) -> bool:
    return 30 <= len(text) <= 220 and text[0].isupper() and text.endswith(".") and '"' not in text


def _continuing(text: str) -> str:
    return text if is_name(text.split()[0]) or _subject(text) else text[0].lower() + text[1:]


def _subject(text: str) -> re.Match[str] | None:
    """The name that opens a sentence, if a verb in the past follows, which suits any pronoun."""
    found = names(text)
    opens = (
        found and found[0].start() == 0 and re.match(r" (?:[a-z]+ed|said|told|won)\b", text[found[0].end() :])
    )
    return found[0] if opens else None


def _record_facts(node: object, random: Random, owner: str = "") -> Iterator[tuple[str, str]]:
    """A true and a false sentence for fields of JSON: another record's value, or a flipped flag."""
    records = [item for item in node if isinstance(item, dict)] if isinstance(node, list) else []
    for record in records[:20]:
        other = random.choice(records)
        (title, name), *fields = record.items() or [("", "")]
        if sum(item.get(title) == name for item in records) > 1:
            continue
        for key, value in fields:
            rival = other.get(key)
            if (
                all(type(v) in (str, int, float) and len(str(v)) < 40 for v in (name, value, rival))
                and rival != value
            ):
                opening = f"For {_words(title)} {name}, the {_words(key)} is"
                yield f"{opening} {value}.", f"{opening} {rival}."
    if not isinstance(node, dict):
        return
    owner = node["name"] if isinstance(node.get("name"), str) else owner
    for key, value in node.items():
        if isinstance(value, bool | None) and owner and len(key) > 8:
            yes, no = f"{owner} offers {_words(key)}.", f"{owner} does not offer {_words(key)}."
            unknown = f"The data does not say whether {owner} offers {_words(key)}."
            yield (unknown, random.choice([yes, no])) if value is None else (yes, no) if value else (no, yes)
        yield from _record_facts(value, random, owner)


def _words(key: str) -> str:
    return key_words(key).lower()
