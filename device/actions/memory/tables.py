"""The tables of the memory, and the queries on them."""

from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import NamedTuple

VERSION = 1
SCHEMA = """
    CREATE TABLE profile (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE facts (
        id INTEGER PRIMARY KEY, text TEXT NOT NULL, terms TEXT NOT NULL, trust REAL NOT NULL,
        fingerprint TEXT NOT NULL UNIQUE
    );
    CREATE VIRTUAL TABLE search USING fts5(
        terms, content=facts, content_rowid=id, tokenize=ascii, detail=none, columnsize=0
    );
    CREATE TRIGGER added AFTER INSERT ON facts BEGIN
        INSERT INTO search (rowid, terms) VALUES (new.id, new.terms);
    END;
    CREATE TRIGGER removed AFTER DELETE ON facts BEGIN
        INSERT INTO search (search, rowid, terms) VALUES ('delete', old.id, old.terms);
    END
"""
_SELECT = "SELECT id, text, terms, trust FROM facts"


class Fact(NamedTuple):
    """A row of the table `facts`."""

    id: int  # higher is newer
    text: str
    terms: str
    trust: float


def profile(db: Connection) -> dict[str, str]:
    return dict(db.execute("SELECT key, value FROM profile ORDER BY rowid"))


def set_profile(db: Connection, key: str, value: str) -> None:
    db.execute("DELETE FROM profile WHERE key = ?", (key,))
    if value:
        db.execute("INSERT INTO profile VALUES (?, ?)", (key, value))


def count(db: Connection) -> int:
    return int(db.execute("SELECT count(*) FROM facts").fetchone()[0])


def newest(db: Connection, limit: int) -> list[Fact]:
    return list(map(Fact._make, db.execute(f"{_SELECT} ORDER BY id DESC LIMIT ?", (limit,))))


def least_trusted(db: Connection) -> Fact:
    return Fact._make(db.execute(f"{_SELECT} ORDER BY trust, id LIMIT 1").fetchone())


def same_as(db: Connection, fingerprint: str) -> Fact | None:
    row = db.execute(f"{_SELECT} WHERE fingerprint = ?", (fingerprint,)).fetchone()
    return Fact._make(row) if row else None


def having(db: Connection, terms: Sequence[str], limit: int) -> list[Fact]:
    """The newest facts with all of the terms. Ranking in SQL would visit every match of a common word."""
    query = " ".join('"{}"'.format(term.replace('"', '""')) for term in terms)
    found = "SELECT rowid FROM search WHERE search MATCH ? ORDER BY rowid DESC LIMIT ?"
    return list(map(Fact._make, db.execute(f"{_SELECT} WHERE id IN ({found})", (query, limit))))


def add(db: Connection, text: str, terms: Iterable[str], trust: float, fingerprint: str) -> None:
    db.execute("INSERT INTO facts VALUES (NULL, ?, ?, ?, ?)", (text, " ".join(terms), trust, fingerprint))


def remove(db: Connection, fact: Fact) -> None:
    db.execute("DELETE FROM facts WHERE id = ?", (fact.id,))


def purge_index(db: Connection) -> None:
    """The index keeps the words of a removed fact until its segments are merged."""
    db.execute("INSERT INTO search (search) VALUES ('optimize')")
