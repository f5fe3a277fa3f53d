"""Training from documents alone."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from random import Random

from halluguard.errors import InputError
from halluguard.evidence.passages import read_evidence
from halluguard.evidence.snippets import prose_snippets
from halluguard.training.drafts import Draft
from halluguard.training.synthetic import edited, from_document

SUFFIXES = (".txt", ".md", ".markdown", ".rst", ".json")
_SECTION_SENTENCES = 12
_ENOUGH_DOCUMENTS = 10  # to hold out whole ones; with fewer, each section counts as a source


def document_drafts(paths: Iterable[Path], random: Random) -> list[Draft]:
    """Supported sentences taken from text, Markdown and JSON files or folders of them, and wrong twins."""
    files = [file for path in paths for file in _files(path)]
    drafts = [
        draft
        for file in files
        for number, section in enumerate(_sections(file))
        for draft in from_document(
            read_evidence(section),
            file.name if len(files) >= _ENOUGH_DOCUMENTS else f"{file.name}:{number}",
            random,
            8,
        )
    ]
    return [*drafts, *edited([draft for draft in drafts if draft.has_claim and not draft.bad], random)]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (files := sorted(file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES)):
        raise InputError(f"{path} has no documents. Save them as {', '.join(SUFFIXES)} files.")
    return files


def _sections(file: Path) -> Iterator[str]:
    try:
        text = file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save it as that.") from None
    if file.suffix.lower() == ".json" and '"response"' in text and re.search('"(?:label|spans)"', text):
        raise InputError(f"{file} seems to hold labelled answers. Save them one to a line, as a .jsonl file.")
    starts = [] if file.suffix.lower() == ".json" else [snippet.start for snippet in prose_snippets(text)]
    cuts = [0, *starts[_SECTION_SENTENCES::_SECTION_SENTENCES], len(text)]
    yield from (text[start:end] for start, end in itertools.pairwise(cuts))
