"""The parts of a predicate that can come apart: details that may be left out, and the items of lists.

Each part that is left must still follow from the whole. "He did not win in 1990" does not say that he did
not win, nor "Entry is free on Sundays" that entry is free, so such predicates stay in one piece.
"""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spacy.tokens import Token

TIMES = ("DATE", "TIME")
AMOUNTS = ("MONEY", "PERCENT", "QUANTITY", "CARDINAL")

# Words under which a shorter statement would claim more than the longer one.
_LIMITING = frozenset(
    """no not never neither nor none nothing nobody nowhere zero only solely exclusively without except few
    hardly rarely seldom respectively refuse fail deny avoid prevent ban prohibit forbid lack stop
    unable incapable doubt""".split()  # noqa: SIM905
)
# Words whose list means something only as a whole.
_JOINT = frozenset(
    """between among combine combination mix mixture blend consist compose comprise compare total split
    divide both together""".split()  # noqa: SIM905
)


def is_limited(tokens: Collection["Token"]) -> bool:
    return any(token.dep_ == "neg" or token.lemma_.lower() in _LIMITING for token in tokens)


def is_indefinite(noun: "Token") -> bool:
    return any(child.lower_ in ("a", "an") for child in noun.lefts) and not _is_ranked(noun)


def is_past(verb: "Token") -> bool:
    finite = next((child for child in verb.lefts if child.dep_ in ("aux", "auxpass")), verb)
    return finite.tag_ in ("VBD", "VBN")


def is_sealed(token: "Token") -> bool:
    """Whether a token lies inside a name, a quotation or brackets, where nothing may be cut."""
    before = token.doc[: token.i].text
    opened = before.count("(") > before.count(")") or before.count("“") > before.count("”")
    return opened or before.count('"') % 2 == 1 or token.ent_iob_ == "I"


def variants(verb: "Token", tokens: list["Token"], *, whole: bool) -> Iterator[list["Token"]]:
    """The predicate without its details, and then with each one. A list gives one variant for each item."""
    if whole or is_limited(tokens):
        yield list(tokens)
        return
    parts = _Parts(verb, tokens)
    for part in parts.leaves:
        found = parts.around(part)
        complete = any(token.head == verb and token.i > verb.i and not token.is_punct for token in found)
        if complete or part != verb or len(parts.leaves) == 1:  # "she was born" is not worth saying
            yield found


class _Parts:
    """A tree, whose root is the predicate's core, and whose other nodes are details and items of lists."""

    def __init__(self, verb: "Token", tokens: list["Token"]) -> None:
        members, details = set(tokens), _details(verb, tokens)
        self._tokens, self._verb = tokens, verb
        lists = [items for token in tokens if (items := _items(token, members))]
        self._nodes = {*details, *(item for items in lists for item in items)}
        last = {self._owner(items[0].head): items for items in lists}  # of two lists in a part, one is split
        self._lists = {item: items for items in last.values() for item in items}
        self._nodes = {*details, *self._lists}
        self._parents = {item: self._owner(items[0].head) for item, items in self._lists.items()}
        holders = set(self._parents.values())  # their items stand for them
        for detail in details:
            parent = self._owner(detail.head)
            self._parents[detail] = (
                self._owner(parent.head) if parent in details and _floats(detail) else parent
            )
        nodes = (verb, *sorted(self._lists, key=lambda item: item.i), *details)
        self.leaves = [node for node in nodes if node not in holders]

    def around(self, part: "Token") -> list["Token"]:
        """The tokens of a part and of all that it hangs on. Lists that it is not in stay whole."""
        path = [part]
        while path[-1] != self._verb:
            path.append(self._parents[path[-1]])
        chosen = [(self._lists[item], item) for item in path if item in self._lists]
        joints = {token for items, _ in chosen for token in _joints(items)}
        shared = {token for items, item in chosen for token in _shared_article(items[0], item)}

        def stays(node: "Token") -> bool:
            untouched = node in self._lists and not any(item in path for item in self._lists[node])
            return node in path or (untouched and stays(self._parents[node]))

        return [t for t in self._tokens if t in shared or (t not in joints and stays(self._owner(t)))]

    def _owner(self, token: "Token") -> "Token":
        return next((above for above in (token, *token.ancestors) if above in self._nodes), self._verb)


def _floats(detail: "Token") -> bool:
    """The parser often hangs the "in 1867" of "born in Warsaw in 1867" on the place."""
    return detail.head.pos_ == "PROPN" and _object(detail).ent_type_ in TIMES


def _object(preposition: "Token") -> "Token":
    return next((child for child in preposition.rights if child.dep_ in ("pobj", "pcomp")), preposition)


def _is_ranked(noun: "Token") -> bool:
    """ "The largest city in France" is not the largest city."""
    words = [word for child in noun.lefts for word in child.subtree]
    return any(
        word.tag_ in ("JJS", "RBS", "JJR", "RBR") or word.ent_type_ == "ORDINAL" or word.lower_ == "last"
        for word in (noun, *words)
    )


def _details(verb: "Token", tokens: list["Token"]) -> list["Token"]:
    modal = verb.tag_ == "VB" or any(child.tag_ == "MD" for child in verb.lefts)
    measured = any(token.ent_type_ in AMOUNTS or _is_ranked(token) for token in tokens)
    found: list[Token] = []
    for token in sorted(tokens, key=lambda token: token.i):
        if is_sealed(token.left_edge) or token == verb:
            continue
        if _is_afterthought(token) or (
            not modal and not measured and (_describes(token) or _is_setting(token, verb, found))
        ):
            found.append(token)
    return found


def _is_afterthought(token: "Token") -> bool:
    """Examples, and a phrase after a comma that starts with a participle."""
    if token.dep_ == "prep":
        return token.lower_ == "including" or (token.lower_ == "as" and token.left_edge.lower_ == "such")
    after_comma = token.i > token.head.i and token.doc[token.left_edge.i - 1].text == ","
    return token.dep_ == "advcl" and token.tag_ == "VBG" and token.left_edge == token and after_comma


def _describes(token: "Token") -> bool:
    """Whether it only adds to "a film": "a 2009 film", "a French film", "a film that won"."""
    if not is_indefinite(token.head):
        return False
    if token.i < token.head.i:
        return token.dep_ in ("amod", "nummod") and token.ent_type_ in ("NORP", "DATE")
    if token.dep_ == "prep":
        return token.lower_ in ("in", "at", "from", "by", "with", "near", "on")
    return token.dep_ in ("relcl", "acl") and token.tag_ != "VB"


def _is_setting(token: "Token", verb: "Token", earlier: list["Token"]) -> bool:
    """Whether it says when, where or why something happened. Of the present, that would be a condition."""
    if not is_past(verb):
        return False
    if token.dep_ == "advcl":
        return token.head == verb
    if token.dep_ not in ("prep", "agent") or (token.head != verb and not _floats(token)):
        return False
    if token.head == verb and any(other.head == verb and verb.i < other.i for other in earlier):
        return True
    thing = _object(token)
    if token.lower_ not in ("in", "on", "at", "during") or not (thing.ent_type_ or thing.pos_ == "PROPN"):
        return token.i < verb.i
    # "She lived in Paris" needs its place, where "she was born" and "she won it" do not.
    passive = verb.lemma_ == "die" or any(child.dep_ == "auxpass" for child in verb.lefts)
    complete = any(child.dep_ in ("dobj", "attr", "prep") and child.i < token.i for child in verb.rights)
    complete |= passive and thing.ent_type_ in ("GPE", "LOC", *TIMES)
    return complete or token.head != verb or token.i < verb.i


def _items(first: "Token", members: set["Token"]) -> list["Token"]:
    """The items of the list that starts here, if each can stand for itself."""
    if first.dep_ not in ("dobj", "attr", "acomp", "oprd", "pobj", "appos") or not first.conjuncts:
        return []
    items = [first, *sorted(first.conjuncts, key=lambda token: token.i)]
    links = [token for token in _joints(items) if token.dep_ == "cc"]
    if not links or any(link.lower_ not in ("and", "as") or is_sealed(link) for link in links):
        return []
    above = [token for token in first.ancestors if token in members]
    if any(token.lemma_.lower() in _JOINT or _is_ranked(token) for token in above):
        return []
    bare_last = items[-1].n_lefts == 0 and items[-1].pos_ == "NOUN"
    shares_tail = bare_last and any(child.lower_ == "of" for child in items[-1].rights)  # "owner and CEO of"
    alike = all((item.pos_ == "VERB") == (first.pos_ == "VERB") and item in members for item in items)
    return items if alike and not shares_tail and not (bare_last and _is_ranked(first)) else []


def _joints(items: list["Token"]) -> set["Token"]:
    """The commas and conjunctions of a list."""
    links = [child for item in items for child in item.children if child.dep_ in ("cc", "preconj")]
    commas = [child for item in items[:-1] for child in item.rights if child.text in (",", ";")]
    return {*commas, *(word for link in links for word in link.subtree)}


def _shared_article(first: "Token", item: "Token") -> list["Token"]:
    """The "a" of "a poet and critic" belongs to both."""
    if item.tag_ != "NN" or any(child.dep_ in ("det", "poss") for child in item.lefts):
        return []
    articles = [child for child in first.lefts if child.dep_ in ("det", "poss")]
    if first.dep_ != "attr" and first.head.lower_ != "as":  # "a pool and free parking"
        articles = [article for article in articles if article.lower_ not in ("a", "an")]
    return [word for article in articles for word in article.subtree]
