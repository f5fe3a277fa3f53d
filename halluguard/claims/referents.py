"""What the pronouns of a sentence stand for. One that could mean two things is left as it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from halluguard.text.words import is_name

if TYPE_CHECKING:
    from spacy.tokens import Doc, Span, Token

_SUBJECTS = ("nsubj", "nsubjpass")
_LONGEST = 12  # tokens; a longer phrase reads worse than its pronoun


@dataclass(frozen=True, slots=True)
class _Mention:
    text: str
    position: int
    subject: bool
    named: bool
    person: bool
    place: bool
    plural: bool


class Referents:
    """Reads the prompt, and then the sentences of an answer in order."""

    def __init__(self, prompt: "Doc") -> None:
        asked = _mentions(prompt)
        names = [m for m in asked if m.named and not _is_speaker(prompt[m.position])]
        self.topic = names[0].text if len(names) == 1 else ""  # the one name that the user asked about
        self._meant: dict[str, str] = {}  # by gender or number, what its pronouns last stood for
        self._earlier = names or [
            mention for mention in asked if mention.subject and prompt.text.endswith("?")
        ]

    def read(self, doc: "Doc") -> dict[int, str]:
        """The name for each pronoun of the next sentence, by position."""
        mentions, names = _mentions(doc), {}
        for token in filter(_is_pronoun, doc):
            family = _family(token)
            before = [m for m in mentions if m.position < token.i and m.position != token.head.i]
            if name := self._resolve(token, family, before):
                names[token.i] = self._meant[family] = name
        if not any(
            token.dep_ in _SUBJECTS and token.head.dep_ == "ROOT" for token in map(doc.__getitem__, names)
        ):
            self._move_on(mentions)
        return names

    def in_full(self, name: str) -> str:
        """ "Curie" is the prompt's "Marie Curie"."""
        return self.topic if set(name.lower().split()) - {"the"} <= set(self.topic.lower().split()) else name

    def _move_on(self, mentions: Sequence[_Mention]) -> None:
        """After a sentence with a subject of its own, pronouns that fit that subject are open again."""
        subjects = [mention for mention in mentions if mention.subject][:1]
        for family, name in list(self._meant.items()):
            if any(_fits(m, family) and m.text.split()[-1] not in name.split() for m in subjects):
                del self._meant[family]
        people = [mention for mention in self._earlier if mention.person]
        kept = [] if any(mention.person for mention in mentions) else people
        self._earlier = [*mentions, *kept] if mentions else self._earlier

    def _resolve(self, token: "Token", family: str, before: Sequence[_Mention]) -> str:
        personal = family in ("Masc", "Fem")
        if not personal and token.dep_ not in (*_SUBJECTS, "poss"):
            return ""  # the "it" of "stir it" can be anything
        taken = {name for other, name in self._meant.items() if other != family and other != "Plur"}
        near = [m for m in before if m.subject and _fits(m, family) and m.text not in taken]
        if near:
            return near[0].text
        if not personal and any(mention.subject for mention in before):
            return ""
        if family in self._meant:
            return self._meant[family]
        fitting = [m for m in self._earlier if _fits(m, family) and m.text not in taken]
        subjects = [mention for mention in fitting if mention.subject]
        # The tagger does not know every name for a person's, and a firm is often "they".
        lone = [m for m in self._earlier if m.named and (m.subject or m.text == self.topic)]
        lone = [m for m in lone if not m.place and (personal or not m.person)]
        if not subjects and len(lone) == 1 and lone[0].text not in taken:
            return lone[0].text
        if personal and len({self.in_full(mention.text) for mention in fitting}) > 1:
            subjects = [mention for mention in subjects if self.in_full(mention.text) == self.topic]
        chosen = subjects or (fitting if len(fitting) == 1 else [])
        return self.in_full(chosen[0].text) if chosen else ""


def name_in(tokens: Sequence["Token"]) -> str:
    """The first name among neighbouring tokens, without a possessive ending."""
    found = [token for token in tokens if token.pos_ == "PROPN" or (token.is_alpha and is_name(token.text))]
    if not found:
        return ""
    doc, start = found[0].doc, found[0].i
    end, members = start + 1, {token.i for token in tokens}
    while (
        end in members
        and doc[end].tag_ != "POS"
        and (doc[end] in found or doc[end].ent_iob_ == "I" or doc[end].dep_ in _SUBJECTS)
    ):
        end += 1
    while end + 1 in members and doc[end].text == "of" and doc[end + 1] in found:
        end += 2
        while end in members and doc[end] in found:
            end += 1
    while start - 1 in members and doc[start - 1].is_title and not doc[start - 1].is_stop:
        start -= 1
    return doc[start:end].text


def _is_pronoun(token: "Token") -> bool:
    """Of the third person, not reflexive, and not the empty "it" of "it is wise to wait"."""
    if token.tag_ not in ("PRP", "PRP$") or "3" not in token.morph.get("Person", []):
        return False
    extraposed = any(child.dep_ in ("ccomp", "xcomp") for child in token.head.rights)
    empty = token.lower_ == "it" and (extraposed or token.head.lemma_ in ("rain", "snow", "depend"))
    return not token.morph.get("Reflex", []) and not empty


def _family(token: "Token") -> str:
    return next(iter(token.morph.get("Gender", [])), "Plur")


def _fits(mention: _Mention, family: str) -> bool:
    if family == "Plur":
        return mention.plural
    return not mention.plural and mention.person == (family != "Neut")


def _mentions(doc: "Doc") -> list[_Mention]:
    chunks = (chunk for chunk in doc.noun_chunks if chunk.root.pos_ in ("NOUN", "PROPN"))
    found: list[_Mention] = []
    for mention in filter(None, map(_mention, chunks)):
        if not (found and found[-1].named and mention.text.removeprefix("the ") in found[-1].text):
            found.append(mention)  # and not the "Hastings" of "the Battle of Hastings"
    return found


def _is_speaker(name: "Token") -> bool:
    """The user's own name, as in "I'm Ann" or "my name is Ann"."""
    return name.dep_ == "attr" and any(t.lower_ in ("i", "my") for c in name.head.lefts for t in c.subtree)


def _mention(chunk: "Span") -> _Mention | None:
    root, doc = chunk.root, chunk.doc
    subject = root.dep_ in _SUBJECTS and (root.head.dep_ != "ccomp" or root.head.i < root.head.head.i)
    joined = subject and bool(root.conjuncts)
    whole = joined or any(child.lower_ == "of" for child in root.rights)
    end = root.right_edge.i + 1 if whole else chunk.end
    while end < len(doc) and doc[end].ent_iob_ == "I":
        end += 1
    if end - chunk.start > _LONGEST or root.ent_type_ in ("DATE", "TIME") or chunk[0].tag_[0] == "W":
        return None
    if root.ent_iob_ == "I" and doc[chunk.start].ent_iob_ == "I":
        return None  # the tail of a name such as "Bank of England"
    named = root.pos_ == "PROPN" or is_name(root.text)
    if whole and not named and not subject:
        return None  # "a biography of Marie Curie" is not what is talked about
    words = doc[chunk.start : end].text
    if chunk[0].lower_ in ("a", "an", "the", "this"):
        words = "the" + words[len(chunk[0]) :]
    elif chunk[0].is_title and chunk[0].pos_ != "PROPN" and not chunk[0].ent_type_ and not named:
        words = chunk[0].lower_ + words[len(chunk[0]) :]
    plural = joined or root.tag_ == "NNS"
    return _Mention(
        words, root.i, subject, named, root.ent_type_ == "PERSON", root.ent_type_ == "GPE", plural
    )
