"""What the shipped checker learns from, and in what amounts."""

import gzip
import json
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from random import Random

from halluguard.evidence.chat import read_chat
from halluguard.evidence.passages import Evidence
from halluguard.rows import Row, read_rows
from halluguard.text.split.splitter import split
from halluguard.training.drafts import Draft, drafts_from
from halluguard.training.synthetic import edited
from recipe.tables import table_drafts
from recipe.written import example_drafts, production_drafts

# For each data set, the most sources to read, and the most good and bad sentences to take from them. BEGIN
# counts small talk as wrong, ExpertQA's and Quintd's labels are noisy, and HaluEval's show in their style.
QUOTAS = {
    "ragtruth": (400, 2000, 800),
    "ragtruth_more": (800, 2600, 1300),
    "d2t_eval": (40, 250, 120),
    "ragbench": (200, 500, 0),
    "mtrag_reference": (110, 400, 0),
    "infotabs": (150, 200, 200),
    "summedits": (60, 200, 200),
    "wice": (150, 90, 90),
}
NATURAL = ("ragtruth", "ragtruth_more", "d2t_eval")  # whole answers, whose share of bad sentences is real
_SAFE_EDITS = ("change_number", "change_unit", "flip")  # others turn an agent's questions into nonsense
_REFUSES = re.compile(r"n['’]t|\bno\b|\bnot\b|\bnothing\b|\bunable\b|\bcannot\b", re.I)


def labelled(folder: Path, name: str, sources: int | None = None, seed: int = 0) -> list[Draft]:
    """The distinct sentences of a data set, from some of its sources."""
    rows = _rows(folder, name)
    order = sorted({row.group for row in rows}, key=lambda group: zlib.crc32(group.encode(), seed))
    groups = set(order[:sources])
    drafts = drafts_from([row for row in rows if row.group in groups])
    distinct = {(d.sentence.text, d.evidence.passages[0].text): d for d in drafts}.values()
    # These labels do not say whether a good sentence makes a claim.
    return [draft if draft.bad else replace(draft, has_claim=None) for draft in distinct]


def mixture(folder: Path, seed: int, shift: float) -> list[Draft]:
    """All the drafts of one epoch. `shift` is the log of how far the written ones overstate errors."""
    random = Random(seed)
    written = list(production_drafts())
    # A wrong option is learned best beside its right twin, so only wrong ones are thinned out.
    written = [replace(d, shift=shift) for d in written if not d.bad or random.random() < 0.8]
    drafts = [*written, *_without_evidence(written, random), *random.sample(list(example_drafts()), 700)]
    for name, (sources, good, bad) in QUOTAS.items():
        drafts += _sampled(labelled(folder, name, sources, seed), good, bad, random, natural=name in NATURAL)

    replies = random.sample(found := list(agent_replies(folder, random)), min(len(found), 800))
    stating = [draft for draft in replies if re.search(r"\d", draft.sentence.text)]
    drafts += [*replies, *(d for d in edited(stating, random) if d.origin in _SAFE_EDITS)]
    tables = {row.group: row.evidence for row in _rows(folder, "tabfact")}
    drafts += islice(chain.from_iterable(table_drafts(e, group, random) for group, e in tables.items()), 500)
    return [replace(draft, thorough=random.random() < 0.05) for draft in drafts]


def _rows(folder: Path, name: str) -> list[Row]:
    rows = read_rows([next(folder.glob(f"{name}.jsonl*"), folder / f"{name}.jsonl")])
    return [row for row in rows if isinstance(row, Row) and not row.evidence.blank]


def _sampled(drafts: Sequence[Draft], good: int, bad: int, random: Random, *, natural: bool) -> list[Draft]:
    """Some of each class. Where the classes' shares mean something, the loss corrects for changing them."""
    classes = [[draft for draft in drafts if draft.bad is label] for label in (False, True)]
    taken = [
        random.sample(found, min(quota, len(found)))
        for found, quota in zip(classes, (good, bad), strict=True)
    ]
    shift = math.log(len(taken[1]) / len(classes[1]) * len(classes[0]) / len(taken[0])) if natural else 0.0
    return [replace(draft, shift=shift) for draft in chain(*taken)]


def _without_evidence(written: Sequence[Draft], random: Random) -> Iterator[Draft]:
    """When nothing was retrieved, talk that claims nothing still passes, and a claim does not."""
    talk = [draft for draft in written if draft.has_claim is False]
    claims = [draft for draft in written if draft.has_claim and not _REFUSES.search(draft.sentence.text)]
    for draft in (*random.sample(talk, 250), *random.sample(claims, 300)):
        bad = bool(draft.has_claim)
        evidence = Evidence(prompt=draft.evidence.prompt)
        yield replace(draft, evidence=evidence, bad=bad, spans=None if bad else (), shift=0.0)


def agent_replies(folder: Path, random: Random) -> Iterator[Draft]:
    """What real agents said in tasks that they solved, which is taken to be right."""
    with gzip.open(folder / "tau_bench.jsonl.gz", "rt", encoding="utf-8") as file:
        solved = [row for row in map(json.loads, file) if row["solved"]]
    for row in random.sample(solved, 50):
        for at, message in enumerate(row["messages"]):
            if message["role"] == "assistant" and message.get("content"):
                evidence = read_chat(row["messages"][:at])
                for sentence in (s for s in split(message["content"]) if s.kind != "verbatim"):
                    yield Draft(sentence, evidence, row["group"], False, has_claim=None, origin="tau_bench")
