"""Reading files, and writing any file so that nobody sees a part of it."""

import logging
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from halluguard.documents import READERS, decode, read_document
from halluguard.errors import InputError

MAX_TEXT = 64 * 2**20  # bytes of a document; characters of a line, a cell or a JSON file of rows
TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".rst")
DOCUMENT_SUFFIXES = (*TEXT_SUFFIXES, ".json", *READERS)

Source = str | os.PathLike[str]

_log = logging.getLogger("halluguard")


def read_text(path: Source) -> str:
    """A text file, with plain line ends. `-` is standard input."""
    return decode(read_bytes(path), str(path))


def read_bytes(path: Source) -> bytes:
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else open(path, "rb") as file:
            data = file.read(MAX_TEXT + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name a text file.") from None
    if len(data) > MAX_TEXT:
        raise InputError(f"{path} is over {MAX_TEXT:,} bytes. Give only the part that is needed.")
    return data


def find_documents(paths: Iterable[Source]) -> list[Path]:
    """The files named, with each folder replaced by its documents. A warning names its other files."""
    found = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.is_dir():
            found.append(path)
            continue
        files = [file for file in sorted(path.rglob("*")) if file.is_file() and not _is_hidden(file, path)]
        documents = [file for file in files if file.suffix.lower() in DOCUMENT_SUFFIXES]
        kinds = ", ".join(DOCUMENT_SUFFIXES)
        if not documents:
            raise InputError(f"{path} has no documents. Save them as {kinds} files.")
        if others := [str(file) for file in files if file.suffix.lower() not in DOCUMENT_SUFFIXES]:
            named = ", ".join(map(repr, others[:10])) + (
                f" and {len(others) - 10:,} more" * (len(others) > 10)
            )
            _log.warning("Not read as evidence: %s. A folder's documents are its %s files.", named, kinds)
        found += documents
    return found


def _is_hidden(file: Path, folder: Path) -> bool:
    """Word and Excel keep a file that starts with "~$" beside one that is open."""
    return any(part.startswith((".", "~$")) for part in file.relative_to(folder).parts)


def read_documents(paths: Iterable[Source]) -> list[str]:
    """One passage for each file, in the order of `find_documents`. A warning names any unread part."""
    texts = []
    for file in find_documents(paths):
        text, unread = read_document(read_bytes(file), str(file))
        if unread:
            _log.warning("%s", unread)
        texts.append(text)
    return texts


@contextmanager
def atomic(path: Source) -> Iterator[Path]:
    """Give a draft to write, which takes the place of `path` in one step if the block ends well."""
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        yield Path(path)  # a pipe or a device, such as /dev/stdout, must not be replaced
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{os.urandom(6).hex()}.draft")
    try:
        draft.touch(exist_ok=False)
        try:
            yield draft
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            if target.is_file():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Name a file in a writable folder."
        ) from None


def check_target(out: Path, inputs: Iterable[Path]) -> None:
    """Find out now, and not after a long run, that `out` cannot be written or would replace an input."""
    if not out.parent.is_dir() or not os.access(out.parent, os.W_OK):
        raise InputError(f"Cannot write in {out.parent}. Name a file in a writable folder.")
    if out.exists() and any(file.exists() and out.samefile(file) for file in inputs):
        raise InputError(f"The output would overwrite {out}, which is an input. Name another file.")
