"""The figures of a node's processes, added up in a file of the data folder, so that any of them can answer a scrape.

The Prometheus client's own way maps files into memory, which kills a process when the disk is full.
"""

import os
import sqlite3
import time
from collections.abc import Mapping
from pathlib import Path

GONE_AFTER_S = 5  # the gauges of a process that has been silent this long no longer count

Counts = Mapping[tuple[str, str], float]  # by the name, and the value of its one label

_SCHEMA = """
    PRAGMA journal_mode=WAL;
    PRAGMA synchronous=NORMAL;
    CREATE TABLE IF NOT EXISTS counters (name, label, value, PRIMARY KEY (name, label));
    CREATE TABLE IF NOT EXISTS gauges (pid, name, value, at, PRIMARY KEY (pid, name));"""
_ADD = "INSERT INTO counters VALUES (?, ?, ?) ON CONFLICT (name, label) DO UPDATE SET value = value + excluded.value"


class Ledger:
    """For one thread. Its methods raise sqlite3.Error."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._database: sqlite3.Connection | None = None

    def add(self, counts: Counts, gauges: Mapping[str, float]) -> None:
        """`gauges` replace this process's earlier ones."""
        pid, now = os.getpid(), time.time()
        with self._open() as database:
            database.execute("DELETE FROM gauges WHERE pid = ? OR at < ?", (pid, now - GONE_AFTER_S))
            database.executemany("INSERT INTO gauges VALUES (?, ?, ?, ?)", [(pid, *one, now) for one in gauges.items()])
            database.executemany(_ADD, [(*key, value) for key, value in counts.items()])

    def read(self) -> tuple[Counts, dict[str, float]]:
        database = self._open()
        counts = {(name, label): value for name, label, value in database.execute("SELECT * FROM counters")}
        return counts, dict(database.execute("SELECT name, sum(value) FROM gauges GROUP BY name"))

    def _open(self) -> sqlite3.Connection:
        if self._database is None:
            database = sqlite3.connect(self._file, timeout=2)
            database.executescript(_SCHEMA)
            self._database = database
        return self._database
