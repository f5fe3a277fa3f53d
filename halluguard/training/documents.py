"""Training from documents alone."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from random import Random

from halluguard.errors import InputError
from halluguard.evidence.passages import read_evidence
from halluguard.evidence.snippets import prose_snippets
from halluguard.files import DOCUMENT_SUFFIXES, find_documents, read_documents
from halluguard.rows import SUFFIXES, Row, read_rows
from halluguard.training.drafts import Draft
from halluguard.training.synthetic import edited, from_document

_SECTION_SENTENCES = 12
_TELLING_ROWS = 20
_ENOUGH_DOCUMENTS = 10  # to hold out whole ones; with fewer, each section counts as a source


def document_drafts(paths: Iterable[Path], random: Random) -> list[Draft]:
    """Supported sentences taken from text, Markdown and JSON files or folders of them, and wrong twins."""
    files = find_documents(paths)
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


def is_document(file: Path, columns: Mapping[str, str] | None = None) -> bool:
    """JSON or a table may be either. Questions and answers alone are a document, such as an FAQ."""
    if file.suffix.lower() not in set(SUFFIXES) & set(DOCUMENT_SUFFIXES):
        return file.suffix.lower() in DOCUMENT_SUFFIXES
    first = itertools.islice(read_rows(file, columns=columns), _TELLING_ROWS)
    return not any(isinstance(row, Row) and (row.label is not None or row.context) for row in first)


def _sections(file: Path) -> Iterator[str]:
    [text] = read_documents([file])
    if not is_document(file):
        raise InputError(f"{file} holds labelled answers. Move it out of the folder, and name it by itself.")
    starts = [] if file.suffix.lower() == ".json" else [snippet.start for snippet in prose_snippets(text)]
    cuts = [0, *starts[_SECTION_SENTENCES::_SECTION_SENTENCES], len(text)]
    yield from (text[start:end] for start, end in itertools.pairwise(cuts))
