"""A statement that is put together from the tokens of a longer sentence, and how it is written out."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from spacy.tokens import Token

Word: TypeAlias = "Token | str"  # a token of the sentence, or text that is added
Names: TypeAlias = Mapping[int, str]  # what the pronoun at each position stands for

_CLOSE_UP = re.compile(r"[,;:.!?%)\]”]|['’]s?$")
_STRAY = re.compile(r"^[\s,;:—–]+|[\s,;:—–]+$|[,;](?= ?[,;])")
_CAPITALS = re.compile(r"\b[A-Z]\w++(?: [A-Z]\w++)*+")
_VOWEL_SOUND = re.compile(r"(?!eu|uni|us[aeu]|uk|one\b|u\.)[aeiou]|hon[eo]|hour|heir|8|1[18]\b", re.I)


@dataclass(frozen=True, slots=True)
class Statement:
    opening: Sequence[Word] = ()  # who says so, or on what condition
    subject: Sequence[Word] = ()
    predicate: Sequence[Word] = ()
    closing: Sequence[Word] = ()  # as `opening`

    @property
    def pieces(self) -> list[Word]:
        return [*self.opening, *self.subject, *self.predicate, *self.closing]


def tokens_of(pieces: Iterable[Word]) -> list["Token"]:
    return [piece for piece in pieces if not isinstance(piece, str)]


def position(piece: Word, pieces: Sequence[Word]) -> int:
    """`list.index`, which would fail on comparing a token with a string."""
    return next(at for at, other in enumerate(pieces) if same(piece, other))


def same(piece: Word, other: Word) -> bool:
    return piece is other or (not isinstance(piece, str) and not isinstance(other, str) and piece == other)


def write(pieces: Sequence[Word], names: Names) -> str:
    """Join the pieces. A pronoun gives way to its name, unless that has been said already."""
    text = ""
    for before, piece, after in zip([None, *pieces], pieces, [*pieces[1:], None], strict=False):
        word = piece if isinstance(piece, str) else _word(piece, after, names, text)
        if _follows(before, piece):
            text += " " * bool(tokens_of([before])[0].whitespace_) + word
        else:
            text += word if _CLOSE_UP.match(word) or text.endswith(("(", "“", "$")) else f" {word}"
    text = _STRAY.sub("", " ".join(text.split()))
    return text[:1].upper() + text[1:] if text.partition(" ")[0].islower() else text  # "iPhone" stays


def _follows(before: "Word | None", piece: "Word | None") -> bool:
    """Whether two pieces were neighbours in the sentence."""
    pair = tokens_of(part for part in (before, piece) if part is not None)
    return len(pair) == 2 and pair[0].i + 1 == pair[1].i


def _word(token: "Token", after: "Word | None", names: Names, said: str) -> str:
    name = names.get(token.i, "")
    if name and not _is_said(name, said):
        return name + ("'" if name.endswith("s") else "'s") * (token.tag_ == "PRP$")
    if token.tag_ == "DT" and token.lower_ in ("a", "an") and after is not None:
        return token.lower_ if _follows(token, after) else "an" if _VOWEL_SOUND.match(str(after)) else "a"
    if token.lower_ in ("ca", "wo", "sha") and token.tag_ == "MD" and not _follows(token, after):
        return token.norm_  # what is left of "can't"
    ordinary = token.i == 0 and token.pos_ != "PROPN" and token.text.istitle() and token.text != "I"
    named = token.ent_type_ or (after is not None and str(after)[:1].isupper())
    return token.lower_ if ordinary and (token.is_stop or not named) else token.text


def _is_said(name: str, said: str) -> bool:
    """In full or in part: "Curie" says "Marie Curie", which "Pierre Curie" does not."""
    parts = (set(run.split()) for run in _CAPITALS.findall(said))
    return name.lower() in said.lower() or any(part <= set(name.split()) for part in parts)
