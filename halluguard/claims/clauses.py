"""Takes a parsed sentence apart into statements of one clause each."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from halluguard.claims import details
from halluguard.claims.statement import Statement, Word, tokens_of
from halluguard.text.words import terms

if TYPE_CHECKING:
    from spacy.tokens import Doc, Token

SUBJECTS = ("nsubj", "nsubjpass", "csubj", "expl")
_HELPERS = ("aux", "auxpass")
_CONTRASTS = ("although", "though", "while", "whereas")
_REPORTING = frozenset(
    """say state report claim argue note mention add explain suggest believe show find think emphasize
    announce tell warn write indicate reveal confirm allege admit insist estimate feel""".split()  # noqa: SIM905
)
_CONDITIONS = ("if", "unless", "when", "whenever", "once", "until", "provided", "assuming", "whether")


def statements(doc: "Doc") -> list[Statement]:
    """Every statement that the parse allows. What it does not understand, it leaves out."""
    roots = [token for token in doc if token.dep_ == "ROOT"]
    if len(roots) != 1 or not _is_verb(roots[0]) or doc[-1].text == "?":
        return []
    if roots[0].tag_ != "VB" and _child(roots[0], *SUBJECTS) is None:
        return []
    if any(token.dep_ in SUBJECTS and token.dep_ != "expl" and _is_inverted(token) for token in doc):
        return []
    return list(_Sentence(doc).clause(roots[0], Statement()))


def _is_inverted(subject: "Token") -> bool:
    """ "Here are the steps", or a fault of the parser's. "..., said Smith" is neither."""
    late = subject.right_edge.i > subject.head.i and _child(subject.head, "ccomp") is None
    return late or subject.tag_ == "VBN"


def _is_verb(token: "Token") -> bool:
    return token.pos_ in ("VERB", "AUX")


def _child(token: "Token", *relations: str) -> "Token | None":
    return next((child for child in token.children if child.dep_ in relations), None)


def _after_comma(token: "Token") -> bool:
    return token.left_edge.i > 0 and token.doc[token.left_edge.i - 1].text == ","


def _is_qualifier(token: "Token") -> bool:
    """A condition or a source, which every statement of the clause must keep."""
    if token.dep_ == "advcl":
        return any(word.lower_ in _CONDITIONS for word in (token, *token.lefts))
    return token.dep_ == "parataxis" or (token.dep_ == "prep" and token.lower_ in ("according", "depending"))


def _described(noun: "Token") -> "Token | None":
    """The subject of "X is a poet", given "poet": what is said of the one is said of the other."""
    first = min((noun, *noun.conjuncts), key=lambda token: token.i)
    if first.dep_ != "attr" or not details.is_indefinite(first) or _child(first.head, "expl", "aux"):
        return None
    return None if details.is_limited(list(first.head.children)) else _child(first.head, "nsubj")


def _is_addition(token: "Token") -> bool:
    """Whether a phrase says something more of its noun, as "a poet" does in "Ann, a poet, left"."""
    if token.dep_ not in ("appos", "relcl", "acl") or details.is_sealed(token.left_edge):
        return False
    if token.dep_ == "appos":
        name, noun = (token, token.head) if token.pos_ == "PROPN" else (token.head, token)
        described = name.pos_ == "PROPN" and noun.pos_ == "NOUN" and _child(noun, "det", "poss") is not None
        return _after_comma(token) and described and not name.conjuncts
    if not (_after_comma(token) or _described(token.head)):
        return False
    if token.dep_ == "acl":
        near = token.head.pos_ == "PROPN" or token.head.dep_ in (*SUBJECTS, "attr")
        return near and token.tag_ == "VBN" and _child(token, *SUBJECTS, *_HELPERS) is None
    link = token.left_edge
    return link.head == token and (link.lower_ == "where" or (link.tag_[0] == "W" and link.dep_ in SUBJECTS))


class _Sentence:
    def __init__(self, doc: "Doc") -> None:
        self._additions = [token for token in doc if _is_addition(token)]
        self._told: set[Token] = set()

    def clause(self, verb: "Token", around: Statement, helpers: Sequence[Word] = ()) -> Iterator[Statement]:
        """`around` has the clause's qualifiers, and the subject for a verb that has none of its own."""
        own = _child(verb, *SUBJECTS)
        relative = own is not None and own.tag_[0] == "W" and verb.dep_ == "relcl"
        subject = self._phrase(own) if own is not None and not relative else around.subject
        others = [child for child in verb.children if self._stands_alone(child, bool(subject))]
        later = [v for v in verb.conjuncts if v.i > verb.i and _child(v, *SUBJECTS) is None]
        # A condition at the end of "you can return it and get a refund" may cover both.
        qualifiers = list(
            filter(_is_qualifier, (*verb.children, *(c for v in later if v in others for c in v.rights)))
        )
        said = {*tokens_of(around.pieces)}
        for frame in (each for each in qualifiers if each not in said):
            if frame.i < frame.head.i:
                around = replace(around, opening=[*around.opening, *self._phrase(frame), ","])
            else:
                comma = [","] * (_after_comma(frame) or frame.dep_ != "advcl")
                around = replace(around, closing=[*comma, *self._phrase(frame), *around.closing])
        around = replace(around, subject=subject)
        cut = [
            *others,
            *qualifiers,
            *filter(self._is_connective, verb.children),
            *([] if own is None else [own]),
        ]
        links = [child for child in verb.rights if child.dep_ in ("cc", "conj")]
        cut += [link for link, after in pairwise(links) if link.dep_ == "cc" and after in others]
        yield from self._predicate(verb, own, cut, around, helpers)
        for other in others:
            yield from self.clause(other, around, self._helpers(other, verb, helpers))
        for addition in self._additions:
            if addition not in self._told and verb.is_ancestor(addition):
                self._told.add(addition)
                yield from self._addition(addition, verb, around)

    def _predicate(
        self,
        verb: "Token",
        own: "Token | None",
        cut: list["Token"],
        around: Statement,
        helpers: Sequence[Word],
    ) -> Iterator[Statement]:
        tokens = self._phrase(verb, cut)
        fronted = [token for token in tokens if own is not None and token.i < own.i < verb.i]
        report = next((child for child in verb.children if child.dep_ == "ccomp" and child not in cut), None)
        if report is not None and self._is_reported(report, tokens) and (not fronted or report in fronted):
            says = [*helpers, *self._phrase(verb, [*cut, report]), "that"]
            for reported in self.clause(report, Statement()):
                yield replace(around, predicate=[*says, *reported.pieces])
            return
        limited = details.is_limited(tokens_of([*around.subject, *helpers])) or report is not None
        for variant in details.variants(verb, tokens, whole=limited):
            first = [token for token in variant if token in fronted]
            rest = [token for token in variant if token not in fronted]
            if (
                first
                and first[0].lower_ in ("in", "on")
                and all(t.ent_type_ or t.is_punct for t in first[1:])
            ):
                first, rest = [], [*rest, *first]  # "In 1903, she won" becomes "She won in 1903"
            opening = [*around.opening, *first, *[","] * (len(first) > 1 and report is None)]
            yield replace(around, opening=opening, predicate=[*helpers, *rest])

    def _is_reported(self, clause: "Token", tokens: list["Token"]) -> bool:
        """Whether "X said that A and B" can become "X said that A" and "X said that B"."""
        inside = set(clause.subtree)
        finite = _child(clause, *_HELPERS) or clause
        opener = clause.left_edge
        return (
            clause.head.lemma_ in _REPORTING
            and finite.tag_ in ("VBD", "VBZ", "VBP", "MD")
            and _child(clause, *SUBJECTS) is not None
            and opener.tag_[0] != "W"
            and opener.lower_ not in _CONDITIONS
            and not any(token.is_quote for token in tokens)
            and not details.is_limited([token for token in tokens if token not in inside])
        )

    def _stands_alone(self, clause: "Token", has_subject: bool) -> bool:
        verb = clause.head
        if not _is_verb(clause) or details.is_sealed(clause.left_edge) or _is_qualifier(clause):
            return False
        own = _child(clause, *SUBJECTS) is not None
        if clause.dep_ == "conj":
            links = [
                child.lower_ for v in (verb, *verb.conjuncts) for child in v.rights if child.dep_ == "cc"
            ]
            complete = any(child.dep_ not in ("cc", "conj", "punct") for child in verb.rights)
            denied = details.is_limited([w for c in verb.lefts if not _is_qualifier(c) for w in c.subtree])
            finite = (_child(clause, *_HELPERS) or clause).tag_ in ("VBZ", "VBP", "MD")
            in_step = verb.dep_ != "ccomp" or details.is_past(verb) == details.is_past(clause)
            return not {"or", "nor"} & {*links} and (own or (complete and in_step and (finite or not denied)))
        if clause.dep_ == "ccomp":  # the parser's name for the first half of "A; B"
            if not own or clause.right_edge.i > verb.i:
                return False
            mark = clause.doc[clause.right_edge.i + 1].text
            return mark == ";" or (mark == "," and any(child.lower_ == "however" for child in verb.lefts))
        if clause.dep_ == "advcl" and own:
            return clause.left_edge.lower_ in _CONTRASTS
        participle = clause.tag_ == "VBN" and clause.left_edge == clause and clause.i < verb.i
        return (
            clause.dep_ == "advcl"
            and participle
            and has_subject
            and clause.lower_ not in ("based", "compared", "given")
        )

    def _is_connective(self, token: "Token") -> bool:
        """Whether it only ties its clause to others: "however", "although", a comma."""
        if token.dep_ == "punct":
            return token.text in (".", "!", ":") and token.i == len(token.doc) - 1
        if token.dep_ == "cc":
            return token.i < token.head.i
        if token.dep_ == "advmod":
            return token.lower_ in ("also", "however", "additionally", "furthermore", "moreover", "where")
        return token.dep_ == "mark" and (token.lower_ in _CONTRASTS or not terms(token.text))

    def _helpers(self, verb: "Token", main: "Token", inherited: Sequence[Word]) -> list[Word]:
        """What a verb lacks to stand alone: the "was" of "was born here and raised there"."""
        if _child(verb, *SUBJECTS, *_HELPERS) is not None:
            return []
        if verb.dep_ == "advcl":
            return [_be(_child(main, *SUBJECTS) or main, main, verb)]
        shared = [child for child in main.lefts if child.dep_ in _HELPERS]
        active = _child(main, "auxpass") is not None and _child(verb, "dobj") is not None
        return [*inherited, *shared] if verb.tag_ == main.tag_ and not active else []

    def _addition(self, addition: "Token", main: "Token", around: Statement) -> Iterator[Statement]:
        """An addition keeps the clause's source ("X says"), but not its conditions ("if ...")."""
        host = addition.head
        conditional = any(token.lower_ in _CONDITIONS for token in tokens_of(around.pieces))
        frame = Statement() if conditional and not _described(host) else around
        if addition.dep_ == "appos":
            name, noun = (addition, host) if addition.pos_ == "PROPN" else (host, addition)
            for variant in details.variants(main, self._phrase(noun), whole=name == addition):
                yield replace(frame, subject=self._phrase(name), predicate=[_be(name, main), *variant])
            return
        noun = ((not _after_comma(addition) or host.dep_ == "attr") and _described(host)) or host
        siblings = [] if noun.dep_ in SUBJECTS else [c for c in noun.rights if c.dep_ in ("cc", "conj")]
        subject: list[Word] = list(self._phrase(noun, siblings))
        subject = ["the", *subject[1:]] if str(subject[0]).lower() in ("a", "an") else subject
        if addition.left_edge.lower_ == "where":
            if host.ent_type_ in details.TIMES:  # "moved to Paris in 1891, where"
                before = reversed(list(host.doc[: host.i]))
                host = next((t for t in before if t.dep_ in ("pobj", "dobj") and t.pos_ == "PROPN"), host)
                subject = list(self._phrase(host, [c for c in host.rights if c.lower_ != "of"]))
            place = "in" if host.ent_type_ in ("GPE", "LOC") else "at"
            yield from self.clause(addition, replace(frame, closing=[place, *subject, *frame.closing]))
        else:
            helpers = [_be(noun, main, addition)] if addition.dep_ == "acl" else []
            yield from self.clause(addition, replace(frame, subject=subject), helpers)

    def _phrase(self, head: "Token", without: Collection["Token"] = ()) -> list["Token"]:
        """The tokens under `head`, less the additions with their commas, and less what is under `without`."""
        gone: set[int] = set()
        for part in (*without, *(addition for addition in self._additions if head.is_ancestor(addition))):
            gone.update(token.i for token in part.subtree)
            if part.dep_ != "punct":
                edges = (part.left_edge.i - 1, part.right_edge.i + 1)
                gone.update(i for i in edges if 0 <= i < len(head.doc) and head.doc[i].text in (",", ";"))
        return sorted((token for token in head.subtree if token.i not in gone), key=lambda token: token.i)


def _be(noun: "Token", main: "Token", participle: "Token | None" = None) -> str:
    """The form of "be" that an apposition or a participle leaves out."""
    past = details.is_past(main)
    if participle is not None:
        objects = [word for child in participle.rights for word in child.rights if word.dep_ == "pobj"]
        dated = any(word.ent_type_ in details.TIMES for word in objects)
        past = past or dated or participle.lower_ == "born"
    plural = noun.tag_ == "NNS" or noun.lower_ in ("they", "we", "you")
    return (("is", "are"), ("was", "were"))[past][plural]
