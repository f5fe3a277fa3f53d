"""Reading text files, and writing any file so that nobody sees a part of it."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from halluguard.errors import InputError

MAX_TEXT = 64 * 2**20  # bytes of a document; characters of a line, a cell or a JSON file of rows
TEXT_SUFFIXES = (".txt", ".md", ".markdown", ".rst")
DOCUMENT_SUFFIXES = (*TEXT_SUFFIXES, ".json")

Source = str | os.PathLike[str]


def read_text(path: Source) -> str:
    """A UTF-8 file, without its byte-order mark and with plain line ends. `-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else open(path, "rb") as file:
            data = file.read(MAX_TEXT + 1)
        if len(data) > MAX_TEXT:
            raise InputError(f"{path} is over {MAX_TEXT:,} bytes. Give only the part that is needed.")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Name a text file.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text or Markdown, in UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{path} is in UTF-16, or is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def find_documents(paths: Iterable[Source]) -> list[Path]:
    """The files named, with each folder replaced by the documents in it, hidden ones aside."""
    found = []
    for path in map(Path, paths):
        inside = [
            file
            for file in sorted(path.rglob("*"))
            if file.suffix.lower() in DOCUMENT_SUFFIXES
            and file.is_file()
            and not any(part.startswith(".") for part in file.relative_to(path).parts)
        ]
        if path.is_dir() and not inside:
            raise InputError(f"{path} has no documents. Save them as {', '.join(DOCUMENT_SUFFIXES)} files.")
        found += inside or [path]
    return found


def read_documents(paths: Iterable[Source]) -> list[str]:
    """One passage of evidence for each text, Markdown or JSON file, in the order of `find_documents`."""
    return [read_text(file) for file in find_documents(paths)]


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
