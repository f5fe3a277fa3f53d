"""Whether a pronoun still means what it did, now that sentences before it were dropped.

There is no parser here, only word lists. They err towards dropping, as a pronoun that has quietly come to
mean something else is a falsehood that the guard itself wrote.
"""

import re
from collections import deque
from dataclasses import dataclass
from itertools import takewhile


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FAMILIES = {
    "it": _words("it its"),
    "he": _words("he his him"),
    "she": _words("she her hers"),
    "they": _words("they their theirs them"),
}
_FAMILY_OF = {word: family for family, words in _FAMILIES.items() for word in words}
_POINTERS = _words("this that these those such")
_ARTICLES = _words("the a an")
_AUXILIARIES = _words(
    "is are was were has have had does do did can cannot could will would may might must shall should"
)
_ADVERBS = _words("also only still never often now then later")
_NO_TOPIC = _words("i we you there here passage source document")  # the topic comes after such a subject
_VERBS = (
    _AUXILIARIES
    | _ADVERBS
    | _words(
        "won made took gave said told went came wrote became began got grew held kept led left lost "
        "met paid ran sold spent built found include make mean help"
    )
)
_LINKS = _words("in on at of for from with by to that which who and or but")
_PEOPLE = _words(
    "man woman boy girl person child son daughter mother father sister brother wife husband partner friend "
    "uncle aunt cousin king queen president chef doctor nurse judge coach chief staff guest client patient "
    "student agent colleague victim suspect witness spokesman spokeswoman assistant"
)
_OCCUPATION = re.compile(r"\w{3,}(?:[eo]r|ist|ian)")
_PLURALS = _words("people children men women staff police team and")
_NOT_NAMES = _words(
    "i january february march april may june july august september october november december monday tuesday "
    "wednesday thursday friday saturday sunday"
)
_STAND_INS = _words("business company establishment restaurant place product device item")  # for a name
_SELF_EVIDENT = _words(
    "year month week weekend morning afternoon evening season who answer summary overview article passage "
    "passages information data"
)

_QUESTION_CHARACTERS = 300  # of the prompt's last line: what the user has in mind while reading
_WORD = re.compile(r"[^\W_]+")
_OPENING = re.compile(
    r"[\W_]*(?:[^:.,]{1,40}:[*_]* )?"  # a label
    r"(?:(?:\w+ly|however|also|then|next|later|now|today|still|overall|moreover|furthermore|meanwhile|first"
    r"|second|and|but|so|yet|yes|no|therefore|thus|instead|afterwards?|when|if|once|while|although|though"
    r"|because)\b,? "
    r"|(?:in|on|at|by|for|from|after|before|during|since|despite|according|as(?! for)|with|born|based)"
    r" [^,]{1,50}, |(?:in|by|since) \d{4} ){0,3}",
    re.IGNORECASE,
)
_ADVICE = (
    "important|essential|crucial|vital|necessary|best|better|possible|impossible|advisable|advised"
    "|recommended|wise|helpful|good idea|common|normal|time"
)
_BELIEF = "clear|unclear|true|noted|said|believed|estimated|known|reported|thought|expected|likely|unlikely"
_DUMMY_IT = re.compile(
    r"it(?:['’]s| is| was| (?:can|could|may|might|will|would|should|must)(?: also| not)? be| has been)"
    r"(?: (?:\w+ly|also|not|always|often|very|still|more|most|a)){0,3}"
    rf" (?:(?:{_ADVICE}|{_BELIEF}) (?:that|whether|if|how|why|what)\b|(?:{_ADVICE}) (?:not |for \w+ )?to\b"
    r"|(?:difficult|hard|safe|fair) to (?:say|tell|know|give|provide|determine|assume)\b"
    r"|worth (?:not|mention|remember|check|consider)ing|(?:rain|snow)ing)"
    r"|it (?:seems|appears|turns out|follows|looks) (?:that|like|as)\b|it depends|it takes [^.]{1,40} to\b"
    r"|it(?:['’]s| has) been (?:\w+ ){0,4}(?:minute|hour|day|week|month|year)s?\b",
    re.IGNORECASE,
)
_FOLLOWS_ON = re.compile(
    r"[\W_]*(?:otherwise|if (?:so|not),|the (?:former|latter)|as a result,"
    r"|(?:despite|because of|due to|after|before|in spite of) th(?:is|at),"
    r"|for th(?:is|at) reason|(?:to do|doing) (?:so|this|that)|both (?:are|were|have))",
    re.IGNORECASE,
)
_TWO_THINGS = re.compile(
    r"(?i:\b(?:two|both|between|compare[ds]?|versus|vs|or|which)\b)|\b[A-Z]\w++,? and (?:the )?[A-Z]"
)
_BOTH = re.compile(r"[\W_]*(?:both of them|they both)\b", re.IGNORECASE)
_POINTING_ASIDE = re.compile(
    r"[\W_]*(?:despite|because of|due to|after|with|under) th(?:is|at|ese|ose) (\w+)", re.I
)


@dataclass(frozen=True, slots=True)
class _Reading:
    """The little that is known of a sentence's grammar."""

    text: str
    words: tuple[str, ...]  # in lower case
    clause: tuple[str, ...]  # the words after any opening phrase, as written
    dummy: bool  # it opens with an "it" that refers to nothing

    @classmethod
    def of(cls, text: str) -> "_Reading":
        opening = _OPENING.match(text)
        clause = text[opening.end() if opening else 0 :].lstrip("*_")
        words = tuple(_WORD.findall(text.lower()))
        return cls(text, words, tuple(_WORD.findall(clause)), bool(_DUMMY_IT.match(clause)))

    @property
    def opener(self) -> str:
        return self.clause[0].lower() if self.clause and not self.dummy else ""

    @property
    def subject(self) -> tuple[str, ...]:
        """The noun phrase that the clause opens with, without its article."""
        words = self.clause[self.opener in _ARTICLES or self.opener in _POINTERS :][:6]
        rest = list(takewhile(lambda word: not _is_verb(word) and word not in _LINKS, words[1:]))
        match words[len(rest) + 1 :]:
            case [noun, verb, *_] if _is_plural(noun) and verb in _AUXILIARIES:  # "gift cards are"
                rest.append(noun)
        return tuple(word.lower() for word in (*words[:1], *rest))

    @property
    def kind(self) -> tuple[str, ...]:
        """What the subject is said to be: "small car" in "The X is a small car with ..."."""
        for at, word in enumerate(self.words[:-1]):
            if word in ("is", "was") and self.words[at + 1] in _ARTICLES:
                return tuple(
                    takewhile(lambda w: w not in _LINKS and not w.endswith("ed"), self.words[at + 2 :])
                )
        return ()

    @property
    def verb(self) -> str:
        rest = self.clause[len(self.subject) + (self.opener in _ARTICLES) :]
        return next((word for word in rest if word not in _ADVERBS), "")

    def pronouns(self, *, objects: bool) -> set[str]:
        """The families of its pronouns that point outside it."""
        found = set()
        for at, word in enumerate(self.clause):
            if (family := _FAMILY_OF.get(word.lower())) and not (word == "IT" or self.dummy):
                before = self.clause[:at]
                if family in ("he", "she"):
                    outside = not _has_person(before)
                else:
                    outside = not at or (objects and word in ("it", "them") and _names_nothing(before))
                if outside:
                    found.add(family)
        return found

    def offers(self, family: str) -> bool:
        """Whether it names something that a later pronoun of this family could mean."""
        if self.opener == family:
            return False
        if family in ("he", "she"):
            return _has_person(self.clause)
        if family == "they":
            return _has_person(self.clause) or any(w in _PLURALS or _is_plural(w) for w in self.words)
        return True

    def supplies(self, family: str) -> bool:
        """Whether a later pronoun would be read as pointing here. "Sales rose" has a capital, but no one."""
        plural = _is_plural(self.opener) and not "".join(self.clause[1:2]).istitle()
        return self.offers(family) and not (plural and family in ("he", "she"))


def _names_nothing(words: tuple[str, ...]) -> bool:
    """Whether these words leave a following "it" to an earlier sentence, as "You can buy" does."""
    if words[-1] == "of":
        return len(words) < 4
    named = any(word.lower() in _ARTICLES or word in _LINKS - {"to"} for word in words)
    return len(words) < 6 and not named and words[-1] not in ("make", "makes", "find", "finds")


def _is_verb(word: str) -> bool:
    return word in _VERBS or (word.islower() and len(word) > 3 and (word.endswith("ed") or _is_plural(word)))


def _is_plural(word: str) -> bool:
    return len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is", "does"))


def _has_person(words: tuple[str, ...]) -> bool:
    for at, word in enumerate(words):
        plain = word.lower()
        if plain in _FAMILY_OF or plain in _POINTERS or plain in _ARTICLES or plain in _NOT_NAMES:
            continue
        after_article = at > 0 and words[at - 1].lower() in _ARTICLES
        if plain in _PEOPLE or _OCCUPATION.fullmatch(plain) or (word.istitle() and not after_article):
            return True
    return False


class Antecedents:
    """Follows one answer. Tell it of each sentence, as `shown` or `dropped`."""

    def __init__(self, prompt: str) -> None:
        self._question = prompt.strip().rpartition("\n")[2][-_QUESTION_CHARACTERS:]
        self._lost: set[str] = set()  # families whose latest antecedent may have been in a dropped sentence
        self._topic: _Reading | None = None  # the latest shown sentence with a subject of its own
        self._seen: deque[tuple[str, ...]] = deque(maxlen=8)
        self._gap: _Reading | None = None  # the sentence before, if it was dropped

    def dangles(self, text: str, *, opens_step: bool) -> bool:
        """Whether this sentence would lose or change its meaning if it were shown now.

        The "it" of a step such as "Serve it hot" is the whole dish, and a dropped step leaves a mark anyway.
        """
        if not self._lost and not self._gap:
            return False
        if _BOTH.match(text) and not self._topic and re.search(r"\b(?:two|both|between)\b", self._question):
            return False
        reading = _Reading.of(text)
        return bool(self._lost & reading.pronouns(objects=not opens_step)) or bool(
            self._gap and self._points_back(reading, self._gap)
        )

    def shown(self, text: str, *, has_claim: bool) -> None:
        reading = _Reading.of(text)
        self._seen.append(reading.words)
        if not has_claim:
            return
        self._gap = None
        if reading.opener and reading.opener not in _FAMILY_OF:
            self._lost = {family for family in self._lost if not reading.supplies(family)}
            if not self._is_about_topic(reading):
                self._topic = reading

    def forget_drops(self) -> None:
        self._lost, self._gap = set(), None

    def dropped(self, text: str) -> None:
        self._gap = reading = _Reading.of(text)
        if self._topic and self._is_about_topic(reading):
            if reading.verb == self._topic.verb and reading.verb not in _AUXILIARIES:
                self._lost |= {"it", "they"}  # "Acme sells tea. Acme sells jam. It costs $5."
            return
        if not self._topic and self._is_asked_about(reading):
            return
        for family in _FAMILIES.keys() - {reading.opener}:
            if reading.offers(family) or not self._topic:
                self._lost.add(family)

    def _is_about_topic(self, reading: _Reading) -> bool:
        """Whether its subject is that of the shown text, so that a pronoun after it keeps its meaning."""
        if not self._topic or not (subject := reading.subject) or reading.opener in ("a", "an"):
            return False
        if subject[0] in _NO_TOPIC:
            return False
        topic = self._topic.subject
        if subject == topic[-len(subject) :]:  # "Marie Curie", then "Curie"
            return True
        described = reading.opener in ("the", "this") and len(subject) == 1
        named = self._topic.clause[0][0].isupper() and self._topic.opener not in _ARTICLES | _POINTERS
        return described and (subject[0] in self._topic.kind[-1:] or (named and subject[0] in _STAND_INS))

    def _is_asked_about(self, reading: _Reading) -> bool:
        """Whether its subject is the one thing that the question names, which is what a pronoun will mean."""
        subject = reading.subject
        if not subject or subject[0] in _NO_TOPIC or reading.opener in ("a", "an", *_FAMILY_OF):
            return False
        asked = _WORD.findall(self._question)
        known = {word.lower().removesuffix("s") for word in asked}
        if subject[-1].removesuffix("s") not in known or _TWO_THINGS.search(self._question):
            return False
        # "The Fixed Saver" is not the question's "Easy Saver", and a name that ends a clause is a rival.
        new = {w.lower() for w in reading.clause[1:] if w.istitle()}
        new = {word for word in new if word.removesuffix("s") not in known}
        rivals = new.intersection(re.findall(r"(\w+)[,.;!]", reading.text.lower()))
        other = any(w.istitle() and w != "I" and w.lower() not in reading.words for w in asked[1:])
        return not rivals and not (other and new.intersection(subject))

    def _points_back(self, reading: _Reading, gap: _Reading) -> bool:
        """Words such as "This means" and "Otherwise" lean on the very sentence before them."""
        if _FOLLOWS_ON.match(reading.text):
            return True
        if aside := _POINTING_ASIDE.match(reading.text):
            noun = aside[1].lower()
            if noun not in _SELF_EVIDENT and not any(noun in words for words in self._seen):
                return True
        if reading.opener not in _POINTERS or len(reading.clause) < 2:
            return False
        noun = reading.clause[1].lower()
        if noun in _SELF_EVIDENT or self._is_about_topic(reading):
            return False
        if noun in _VERBS or noun in _LINKS or noun == "s" or (reading.opener[-1] != "e" and _is_verb(noun)):
            return True
        return noun in gap.words or not any(noun in words for words in self._seen)
