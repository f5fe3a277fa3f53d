"""An audit's output folder: what has been checked, kept so that a crash loses only the work in hand.

A report is stored under the digest of what was checked, never under an id or a line number. So no change to
the logs can pair a row with another row's report.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from halluguard.errors import InputError
from halluguard.files import atomic

FORMAT = "halluguard-audit"
VERSION = 1
MANIFEST, DATABASE, REPORTS, EARLIER = "audit.json", "progress.sqlite", "reports.jsonl", "earlier.jsonl"

# Ids and places are held as JSON, which keeps 1 apart from "1" and can hold any string.
_TABLES = """
    PRAGMA locking_mode = EXCLUSIVE;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS reports (digest TEXT PRIMARY KEY, outcome TEXT, report TEXT);
    CREATE TABLE IF NOT EXISTS seen (id TEXT, place TEXT, digest TEXT, PRIMARY KEY (id, digest));
    CREATE TEMP TABLE listed (id TEXT, place TEXT, digest TEXT);
    CREATE INDEX listed_ids ON listed (id);
    CREATE INDEX listed_rows ON listed (id, digest);
    COMMIT;
"""
_PRESENT = """
    SELECT id, place, outcome, report, (
        SELECT place FROM listed AS first WHERE id = listed.id AND rowid < listed.rowid ORDER BY rowid LIMIT 1
    ) FROM listed JOIN reports USING (digest) ORDER BY listed.rowid
"""
_GONE = """
    SELECT id, place, outcome, report, NULL FROM seen JOIN reports USING (digest)
    WHERE outcome != 'failed'
    AND NOT EXISTS (SELECT 1 FROM listed WHERE id = seen.id AND digest = seen.digest)
"""


@dataclass(frozen=True, slots=True)
class Summary:
    """What an audit found. Each row of the folder is counted in one of `ok`, `withheld` and `failed`."""

    reports: Path  # JSON Lines, one for each row, in order
    ok: int
    withheld: int
    failed: int  # malformed, or could not be checked; a rerun tries them again
    checked: int  # distinct rows that this run gave to the workers; the others were done already
    duplicates: int  # rows with the id of an earlier row
    earlier: int  # reports on rows that have since been changed or removed, kept in earlier.jsonl
    ignored: tuple[str, ...]  # files that are not logs, by their endings


class Ledger:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self._folder, self._database = folder, database

    def note(self, id: str | int, place: str, digest: str) -> None:
        """Add a row to this run's list of what the logs hold."""
        row = (json.dumps(id), json.dumps(place), digest)
        self._database.execute("INSERT INTO listed VALUES (?, ?, ?)", row)
        self._database.execute("INSERT OR REPLACE INTO seen VALUES (?, ?, ?)", row)

    def is_done(self, digest: str) -> bool:
        query = "SELECT 1 FROM reports WHERE digest = ? AND outcome != 'failed'"
        return self._database.execute(query, (digest,)).fetchone() is not None

    def add(self, digest: str, report: Mapping[str, Any]) -> None:
        outcome = "failed" if report["error"] else "ok" if report["ok"] else "withheld"
        row = (digest, outcome, json.dumps(report))
        self._database.execute("INSERT OR REPLACE INTO reports VALUES (?, ?, ?)", row)

    def save(self) -> None:
        """Make all that was added survive a crash."""
        self._database.commit()

    def finish(self, checked: int, ignored: Iterable[str]) -> Summary:
        """Write the reports out, now that every listed row has one."""
        if not self._database.execute("SELECT 1 FROM listed").fetchone():
            raise InputError(
                'There are no rows to check. Give rows such as {"response": ..., "context": ...}.'
            )
        self.save()
        earlier, counts = self._export(EARLIER, _GONE)["rows"], self._export(REPORTS, _PRESENT)
        if not earlier:
            (self._folder / EARLIER).unlink()
        outcomes = (counts["ok"], counts["withheld"], counts["failed"])
        return Summary(
            self._folder / REPORTS, *outcomes, checked, counts["duplicates"], earlier, tuple(ignored)
        )

    def _export(self, name: str, query: str) -> Counter[str]:
        counts: Counter[str] = Counter()
        with atomic(self._folder / name) as draft, draft.open("w", encoding="utf-8") as file:
            for id, place, outcome, report, first in self._database.execute(query):
                counts.update({"rows": 1, outcome: 1, "duplicates": first is not None})
                file.write(
                    f'{{"id": {id}, "where": {place}, "duplicate_of": {first or "null"}, {report[1:]}\n'
                )
        return counts


@contextmanager
def open_ledger(folder: Path, settings: Mapping[str, Any]) -> Iterator[Ledger]:
    """Begin an audit in a new or empty folder, or carry on with the one that is there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / MANIFEST).exists():
            if any(not path.name.startswith(".") for path in folder.iterdir()):
                raise InputError(f"{folder} holds other files. Name a new folder for the output.")
            with atomic(folder / MANIFEST) as draft:
                draft.write_text(json.dumps({"format": FORMAT, "version": VERSION, **settings}, indent=2))
        with closing(sqlite3.connect(folder / DATABASE, timeout=0)) as database:
            database.executescript(_TABLES)
            _require_same(folder, settings)
            yield Ledger(folder, database)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from error
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"Another audit is writing to {folder}. Wait until it ends.") from None
        raise InputError(
            f"Cannot use {folder / DATABASE}: {error}. Free some disk space, or name a new output folder."
        ) from error


def is_output(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and (folder / DATABASE).is_file()


def _require_same(folder: Path, settings: Mapping[str, Any]) -> None:
    try:
        found = json.loads((folder / MANIFEST).read_bytes())
    except ValueError:
        found = None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise InputError(f"{folder / MANIFEST} is not from a halluguard audit. Name a new output folder.")
    if found.get("version") != VERSION:
        raise InputError(f"{folder} is in another version of the audit format. Name a new output folder.")
    if changed := [name for name, value in settings.items() if found.get(name) != value]:
        raise InputError(
            f"{folder} holds an audit with another {', '.join(changed)}. Use the settings in its {MANIFEST} "
            "to carry on, or name a new output folder."
        )
