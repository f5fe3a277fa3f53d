"""Claims about tables whose labels are exact: who leads, who is ahead of whom, sums and gaps."""

from collections.abc import Iterator
from random import Random

from halluguard.evidence.passages import Evidence
from halluguard.evidence.records import passage_snippets
from halluguard.text.sentence import Sentence
from halluguard.training.drafts import Draft
from halluguard.values.table import Table

_LEADS = (
    "{name} has the {word} {column}.",
    "The {word} figure for {column} belongs to {name}.",
    "By {column}, {name} comes {place}.",
)
_ENDS = {
    True: (("highest", "most", "largest"), ("first", "top")),
    False: (("lowest", "fewest", "smallest"), ("last", "bottom")),
}
_COMPARED = {
    True: ("is ahead of", "beats", "is higher than"),
    False: ("is behind", "trails", "is lower than"),
}


def table_drafts(evidence: Evidence, group: str, random: Random) -> Iterator[Draft]:
    """A true and a false claim of one kind about the passage's table, if it has numbers to speak of."""
    table = next((s.table for s in passage_snippets(evidence.passages[0].text) if s.table), None)
    if table is None or not 3 <= len(table.rows) <= 12 or len(set(table.names)) < len(table.rows):
        return
    columns = [c for c, values in table.amounts.items() if len(set(values.values())) == len(table.rows)]
    if columns := [column for column in columns if "rank" not in column and "pos" not in column]:
        for bad, text in enumerate(random.choice(_claims(table, random.choice(columns), random))):
            sentence = Sentence(0, len(text), text[0].upper() + text[1:])
            yield Draft(sentence, evidence, group, bool(bad), None if bad else (), origin="table")


def _claims(table: Table, column: str, random: Random) -> list[tuple[str, str]]:
    values, names = table.amounts[column], [name.title() for name in table.names]
    highest = random.random() < 0.5
    order = sorted(values, key=values.__getitem__, reverse=highest)
    word, place = map(random.choice, _ENDS[highest])
    form = random.choice(_LEADS)
    right, wrong = (
        form.format(name=names[n], word=word, place=place, column=column)
        for n in (order[0], random.choice(order[1:]))
    )
    a, b = random.sample(order, 2)
    ahead, gap = values[a] > values[b], abs(values[a] - values[b])
    true, false = (
        f"On {column}, {names[a]} {random.choice(_COMPARED[way])} {names[b]}" for way in (ahead, not ahead)
    )
    total, slip = sum(values.values()), random.choice((-10, -2, 1, 3, 20))
    return [
        (right, wrong),
        (right, wrong),
        (f"{true}.", f"{false}."),
        (
            f"{true} by {gap:,.10g}.",
            f"{random.choice([f'{false} by {gap:,.10g}', f'{true} by {gap + abs(slip):,.10g}'])}.",
        ),
        (
            f"Together, their {column} comes to {total:,.10g}.",
            f"Together, their {column} comes to {total + slip:,.10g}.",
        ),
    ]
