"""Whether a pronoun still means what it did, now that sentences before it were dropped.

Each pronoun's referent is followed twice: in what the model wrote, and in what the user reads. A sentence may
be shown where the two agree. The default install has no parser, so noun phrases are found by word lists.
"""

import re
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import takewhile

from halluguard.text.instructions import is_command


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FORMS = {"it": "it", "its": "its", "they": "they", "them": "they", "their": "their"}
_FORMS |= {"he": "he", "him": "he", "his": "he", "she": "she", "her": "she", "hers": "she"}
_POINTERS = _words("this that these those such")
_DETERMINERS = _words("the a an each every any many most some your our my its their his her") | _POINTERS
_SPEAKERS = _words("i we you there here passage source document")  # the topic comes after such a subject
_PLURAL_VERBS = _words(
    "are were have do don aren can cannot could will would may might must shall should include make mean "
    "need come take get apply expire arrive leave last cost"
)
_VERBS = _PLURAL_VERBS | _words(
    "is was has had does did isn doesn s also only still never often now then won made took gave said went "
    "came became began got grew held led left lost met paid ran sold"
)
_LINKS = _words("in on at of for from with by to within per that which who and or but if when as about")
_PEOPLE = re.compile(
    r"\w*m[ae]n|person|child|son|wife|husband|friend|chief|nurse|\w{3,}(?:[eo]r|ist|ian|(?<!m)ent)"
)
_MAIN_PEOPLE = _words("patient client applicant candidate")
_TITLES = _words("mr mrs ms miss dr")
_NAMED_WITHIN = 6  # words, as in "Bed 4, Mrs Ada Voss"
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+")
_TIMES = _words("year month week weekend day morning afternoon evening night season hour minute time")
_STAND_INS = _words("business company establishment restaurant place product device item")  # for a name
_KINDS = _words("plan model tier package account service")  # that follow a name
_INTRODUCING = _words("is have sell offer use recommend")
_TEXTS = _words("answer summary overview article passage information data instruction study report paper")
_SUMMING_UP = re.compile(  # nouns that can stand for a whole sentence
    r"(?!apartment|building|location|station|facility|university)\w+(?:ion|ment|ity|[ae]nce|ing)"
    r"|change|approach|process|step|method|issue|problem|result|fee|charge|cost|price|rate|amount|figure"
    r"|total|limit|period|discount|offer|rule|feature|benefit|increase|way"
)
_WORD = re.compile(r"[^\W_]+")
_OPENING = re.compile(
    r"(?:<[^<>]*>|[\W_])*+(?:[^:.,]{1,40}:[*_]* )?"  # a label
    r"(?:(?:\w+ly|however|also|then|next|later|now|today|still|overall|moreover|furthermore|meanwhile|first"
    r"|and|but|so|yet|yes|no|therefore|thus|instead|please|when|if|once|while|although|note that"
    r"|(?:good|great) news|sure|that (?:said|aside)|even so|those(?= who))\b,? "
    r"|(?:despite|because of|due to|after|with|under|for|in) (?=th(?:is|at|ese|ose)\b)"
    r"|(?:in|on|at|by|for|from|after|before|during|since|despite|according|as(?! for)|with|born|based)"
    r" [^,]{1,50}, |(?:in|by|since) \d{4} ){0,3}",
    re.IGNORECASE,
)
_EMPTY_IT = re.compile(  # an "it" that refers to nothing
    r"\bit(?=(?:['’]s| is| was| (?:\w+ ){1,2}be| has)(?:n['’]t)?(?: (?:\w+ly|also|not|always|very|still))*+ "
    r"(?:\w+ (?:that|whether|how|why)\b|worth \w+ing|been (?:\w+ ){1,4}(?:hour|day|week|month|year)s?\b"
    r"|(?:important|essential|necessary|best|(?:im)?possible|advisable|recommended|permitted|a good idea)"
    r" (?:not |for \w+ )?to\b|(?!\w+ed |able |going |due )(?:\w+|against the \w+) to (?!an? |the |all )"
    r"\w+(?<![^s]s) (?!and |or )\w)| (?:seems|appears|turns out|looks) (?:that|like|as)\b| depends"
    r"| (?:\w+ )?(?:(?:takes?|costs?) [^.]{1,40} to (?!\W?\d)|helps? to|rains|snows)| doesn['’]t matter)"
    r"|(?<=make )it|(?<=makes )it",
    re.IGNORECASE,
)
_TWO_THINGS = re.compile(r"(?i:\b(?:two|both|between|compare[ds]?|versus|vs|or)\b)|[a-z] [A-Z]\w+ and [A-Z]")
_CAVEAT = re.compile(
    r"\b(?:assum|estimat|project|approximat|exclud)|\b(?:not|only)\b|n['’]t\b"
)  # of what is shown
_TRADES = re.compile(r"they (?:\w+ ){0,2}(?:offer|serve|sell|provide|accept|deliver)\b")
_LEANS = re.compile(r"\W*(?:its?|he|his|she|her|they|their)\b", re.IGNORECASE)

Phrase = tuple[str, ...]  # a noun phrase: no determiner, in lower case and in the singular


class Link(IntEnum):
    """How a sentence holds without those that were dropped before it."""

    SOUND = 0
    LOOSE = 1  # it is worth reading, if a mark shows that it may refer to something that is gone
    BROKEN = 2


def opens_with_pronoun(text: str) -> bool:
    return bool(_LEANS.match(text))


@dataclass(frozen=True, slots=True)
class _Referent:
    phrase: Phrase
    clause: "_Clause"
    is_subject: bool = False

    @property
    def is_name(self) -> bool:
        """Whether it is a subject with a name, as in "The Bex is"."""
        return self.is_subject and any(map(str.istitle, self.clause.written[1 : self.clause.end]))

    @property
    def is_new(self) -> bool:
        """Whether its sentence brings it in, as in "You can add a case", or gives it another's place."""
        return bool(
            re.search(rf"\ban? (?i:{re.escape(self.phrase[0])})|\b(?:also|instead)\b", self.clause.text)
        )


class _Clause:
    """The little that is known of a sentence's grammar, after any opening phrase."""

    def __init__(self, text: str) -> None:
        opening = _OPENING.match(text := _EMPTY_IT.sub("there", text).replace("IT", "I.T."))
        self.text, self.written = text, _WORD.findall(text[opening.end() if opening else 0 :])
        self.words = words = [word.lower() for word in self.written]
        self.stems = {_singular(word) for word in _WORD.findall(text.lower())}
        self.opener = words[0] if words else ""
        self.subject = [] if self.opener in _SPEAKERS else self._phrase(int(self.opener in _DETERMINERS))
        self.end = len(self.subject) + (self.opener in _DETERMINERS or not self.subject)
        if (words[1:2] and words[1] in _DETERMINERS) or _SPEAKERS.intersection(
            self.subject
        ):  # "Open the lid"
            self.subject = []
        self.verb = next((word for word in words[self.end :] if word != "also"), "")

    def _phrase(self, start: int) -> list[str]:
        """The noun phrase that starts here. In "gift cards are" the plural is part of it."""
        phrase: list[str] = []
        for word, following in zip(
            self.words[start : start + 6], [*self.words[start + 1 :], ""], strict=False
        ):
            is_verb = word.endswith("ed") or (_is_plural(word) and following not in _PLURAL_VERBS)
            if word == "s" and phrase:
                continue
            if word in _VERBS or word in _LINKS or word in _DETERMINERS or word in _FORMS:
                break
            if phrase and (_is_plural(phrase[-1]) or (is_verb and word in self.written)):
                break
            phrase.append(word)
        return phrase

    def referents(self) -> dict[str, _Referent]:
        """What each pronoun would mean after this sentence, where that is something that it names."""
        rest = list(enumerate(self.words))[self.end :]
        things = [self._phrase(at + 1) for at, word in rest if word in _DETERMINERS]
        things += [[word] for _, word in rest[1:] if _is_plural(word)]
        if self.verb in _INTRODUCING and self.opener in _SPEAKERS:  # "We sell jam"
            things.append([*takewhile(lambda word: word not in _LINKS, self.words)][-1:])
        found: dict[str, _Referent] = {}
        for thing in filter(None, [self.subject, *things]):
            if (phrase := tuple(map(_singular, thing)))[-1] not in _TIMES and not phrase[-1].isdigit():
                for form in ("they", "their") if _is_plural(thing[-1]) else ("it", "its"):
                    found.setdefault(form, _Referent(phrase, self, thing is self.subject))
        agent = self._person(self.words.index("by")) if "by" in self.words else None  # "founded by Ann"
        if (at := agent or self._person()) is not None:
            name = self.subject if at < self.end and self.subject else [self.words[at]]
            found["he"] = found["she"] = _Referent(tuple(map(_singular, name)), self, at < self.end)
        carried_on = self.pronouns() | {{"it": "its", "they": "their"}.get(self.opener)}
        if at == 1 and self.opener in ("his", "her"):  # "Her sister"
            carried_on = set()
        return {form: each for form, each in found.items() if form not in carried_on}

    def pronouns(self) -> set[str]:
        """Those of its pronouns that point outside it."""
        found, person = set(), self._person()
        for at, word in enumerate(self.words):
            if (form := _FORMS.get(word)) in ("he", "she"):
                inside = person is not None and person < at
            elif form:
                plural, between = form.startswith("th"), self.words[self.end + 1 : at]
                agrees = bool(self.subject) and _is_plural(self.subject[-1]) == plural
                # In "Acme sells it" the subject is not meant. In "Acme sells its tea" it is.
                inside = at > 0 and agrees and (form in ("its", "their") or word == "they" or bool(between))
                inside |= any(map(_is_plural, between)) if plural else not _DETERMINERS.isdisjoint(between)
                inside |= any(map(str.istitle, self.written[self.end + 1 : at]))
            if form and not inside:
                found.add(form)
        return found

    def _person(self, start: int = 0) -> int | None:
        for at, word in enumerate(self.words[start:], start):
            is_name = self.written[at].istitle() and (not at or self.words[at - 1] not in _DETERMINERS)
            is_common = word in _SPEAKERS or word in _DETERMINERS or word in _FORMS or word.endswith("ing")
            is_common |= len(word) == 1 or (
                not at and (_is_plural(word) or self.written[1 : self.end][:1] == self.words[1:2])
            )
            is_noun = at < self.end or not _DETERMINERS.isdisjoint(self.words[at - 2 : at])
            if (is_noun and _PEOPLE.fullmatch(word)) or (is_name and not is_common):
                return at
        return None


@dataclass(frozen=True, slots=True)
class Antecedents:
    """What each pronoun means at one point of an answer. Until text is shown, it is what was asked about."""

    question: str
    note: str = ""  # a text that the user handed over, and so knows
    written: dict[str, _Referent] = field(default_factory=dict)
    read: dict[str, _Referent] = field(default_factory=dict)
    seen: frozenset[str] = frozenset()  # the words of the latest shown sentence
    gap: _Clause | None = None  # the sentence before, if it was dropped

    def shown(self, text: str) -> "Antecedents":
        clause = _Clause(text)
        found = clause.referents()
        written, read = self.written | found, self.read | found
        return replace(self, written=written, read=read, seen=frozenset(clause.stems), gap=None)

    def dropped(self, text: str) -> "Antecedents":
        return replace(self, written=self.written | (clause := _Clause(text)).referents(), gap=clause)

    def without_drops(self) -> "Antecedents":
        return replace(self, written=self.read, gap=None)

    def link(self, text: str) -> Link:
        """Whether this sentence would lose or change its meaning if it were shown now."""
        if self.written == self.read and not self.gap:
            return Link.SOUND
        clause = _Clause(text)
        if clause.opener == "both" and {"of", *_VERBS}.intersection(clause.words[1:2]):
            return Link.BROKEN if self.gap and not _TWO_THINGS.search(self.question) else Link.SOUND
        if self.gap and clause.opener in _POINTERS and self._points_into(self.gap, clause):
            return Link.LOOSE if self.seen and _CAVEAT.search(text) else Link.BROKEN
        pronouns = clause.pronouns()
        plural, single = self.written.get("they"), self.written.get("its")
        if _TRADES.match(" ".join(clause.words)) and not (plural and plural.is_subject):
            # "They offer" means the business that was named last, and not the things that it has.
            is_name = single and single.is_subject and single.clause.opener not in _DETERMINERS
            pronouns = (pronouns - {"they"}) | ({"its"} if is_name else set())
        links = (self._stray(form, clause) for form in pronouns if not self._agree_on(form))
        return max(links, default=Link.SOUND)

    def _stray(self, form: str, clause: _Clause) -> Link:
        """A sentence goes if it is about something that was dropped, and stays if it only mentions that."""
        written, read = self.written[form], self.read.get(form)
        leads = clause.opener in _FORMS and (_FORMS[clause.opener] == form or clause.opener == "they")
        is_parallel = read is not None and read.is_subject == written.is_subject
        if form in ("he", "she"):
            is_lost = leads or is_parallel
        elif leads:
            is_lost = written.is_subject or written.is_new or not self.seen
        else:  # "Reviewers praise its doors", or "Rinse it" after a step
            is_lost = written.is_name or (
                is_parallel and is_command(clause.text) and is_command(written.clause.text)
            )
        return Link.BROKEN if is_lost or (leads and not self.gap) else Link.LOOSE

    def _agree_on(self, form: str) -> bool:
        written, read = self.written.get(form), self.read.get(form)
        if written is read or written is None:
            return True
        if self.note and form in ("he", "she") and not (self._is_rival(written) or self._is_rival(read)):
            return True
        if read is None or (written.is_subject and not read.is_subject):
            return self._was_asked_about(written, form) or (
                read is not None and read.phrase == written.phrase
            )
        if written.clause.verb == read.clause.verb and written.clause.verb not in _VERBS:
            return False  # "Acme sells tea. Acme sells jam. It costs $5."
        words = read.clause.words
        is_called = words[read.clause.end + 2 :][:3] if read.clause.verb in ("is", "was") else []
        return {*read.phrase, *is_called, *_STAND_INS}.issuperset(written.phrase)

    def _is_rival(self, referent: _Referent | None) -> bool:
        """Whether this is a person other than the one that the note opens with. "Potassium" is nobody."""
        words = set(referent.phrase if referent else ()) - _TITLES
        opening = _WORD.findall(self.note.lower())[:_NAMED_WITHIN]
        if not words.isdisjoint({*_MAIN_PEOPLE, *map(_singular, opening)}):
            return False
        names = {_singular(name.lower()) for name in _NAME.findall(self.note)}
        return any(word in names or _PEOPLE.fullmatch(word) for word in words)

    def _was_asked_about(self, referent: _Referent, form: str) -> bool:
        asked, phrase = [_singular(word) for word in _WORD.findall(self.question.lower())], referent.phrase
        if form not in ("they", "their") and _TWO_THINGS.search(self.question):
            return False
        if set(asked).issuperset(phrase[:-1] if phrase[1:] and phrase[-1] in _KINDS else phrase):
            return True
        if phrase[-1] in asked:  # but "the Fixed Saver" is not the question's "Easy Saver"
            before = asked[: asked.index(phrase[-1])][-1:]
            return set(before) <= {*phrase, *_DETERMINERS, *_LINKS, *_VERBS}
        if referent.is_subject:  # "How much is it?", or "Where is my parcel?" of "your order"
            is_theirs = referent.clause.opener == "your" and "my" in asked
            return is_theirs or phrase[-1] in _TEXTS or form in map(_FORMS.get, asked)
        # "Can I take my bike?" asks about a kind of thing, which the answer may call "bicycles".
        return form == "they" and not {"a", "an", "my"}.isdisjoint(asked)

    def _points_into(self, gap: _Clause, clause: _Clause) -> bool:
        """Whether an opening "This" or "These" means the dropped sentence, or something in it."""
        noun, plural = "".join(clause.subject[-1:]), clause.opener in ("these", "those")
        if not noun or (plural and not _is_plural(noun)):
            return not (plural and "they" in gap.referents() and self._agree_on("they"))
        if not plural and (_is_plural(clause.subject[0]) or clause.subject[0].endswith(("ed", "ly"))):
            return True  # "This means", "That caused"
        if (noun := _singular(noun)) in _TEXTS or (clause.subject[0] in _TIMES and clause.opener == "this"):
            return False
        is_known = noun in self.seen or noun in map(_singular, _WORD.findall(self.question.lower()))
        is_named = any(word.istitle() for word in gap.written[1 : gap.end])  # "The Venn ... This kettle"
        if noun in gap.stems or is_named or noun in _KINDS:
            return not self._agree_on("they" if plural else "it")
        return not is_known and (clause.opener != "this" or bool(_SUMMING_UP.fullmatch(noun)))


def _is_plural(word: str) -> bool:
    is_regular = len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is", "does"))
    return is_regular or word in ("people", "children", "men", "women", "staff")


def _singular(word: str) -> str:
    return word.removesuffix("s") if _is_plural(word) else word
