"""A database for each installation, on SQLite or on the PostgreSQL server that CODEMODE_TEST_POSTGRES names."""

import fcntl
import hashlib
import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
POSTGRES = os.environ.get("CODEMODE_TEST_POSTGRES")


class Database:
    """Plain SQL, with ? for each value."""

    def __init__(self, env):
        self.url = env.get("DATABASE_URL")
        self.file = Path(env["CODEMODE_DATA_DIR"]) / "codemode.sqlite3"

    def connect(self):
        if not self.url:
            return closing(sqlite3.connect(self.file, isolation_level=None, timeout=10))
        import psycopg

        return psycopg.connect(self.url, autocommit=True)

    def sql(self, statement, *values):
        with self.connect() as connection:
            cursor = connection.execute(statement.replace("?", "%s") if self.url else statement, values)
            return cursor.fetchall() if cursor.description else []

    def tables(self):
        on_sqlite = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'sqlite_sequence'"
        on_postgres = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        return sorted(name for (name,) in self.sql(on_postgres if self.url else on_sqlite))

    def text(self):
        """All that is stored."""
        return "\n".join(str(self.sql(f"SELECT * FROM {table}")) for table in self.tables())

    def drop_connections(self):
        """On PostgreSQL."""
        others = "datname = current_database() AND application_name = 'codemode'"
        self.sql(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")

    @contextmanager
    def locked(self):
        """No other process can write meanwhile."""
        begin = f"BEGIN; LOCK {', '.join(self.tables())} IN EXCLUSIVE MODE" if self.url else "BEGIN IMMEDIATE"
        with self.connect() as connection:
            connection.execute(begin)
            yield

    @contextmanager
    def refusing(self, table, action="INSERT"):
        if self.url:
            self.sql("CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''refused''; END'")
        body = "EXECUTE FUNCTION refuse()" if self.url else "BEGIN SELECT RAISE(FAIL, 'refused'); END"
        self.sql(f"CREATE TRIGGER refuse BEFORE {action} ON {table} {body}")
        yield
        self.sql("DROP FUNCTION refuse CASCADE" if self.url else "DROP TRIGGER refuse")


def provide_database(folder, migrate):
    """The settings for a data folder's database. With `migrate`, a new one is a copy of one that it has migrated."""
    if POSTGRES:
        from tests.support.services import new_database

        if not (note := folder / "database_url").exists():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            note.write_text(new_database(POSTGRES, _template(migrate, _make_on_postgres) if migrate else "template1"))
        return {"DATABASE_URL": note.read_text()}
    if migrate and not (file := folder / "codemode.sqlite3").exists():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        shutil.copy(_template(migrate, _make_on_sqlite), file)
    return {}


@cache
def _template_name():
    """It changes with the schema."""
    packages = ("codemode_platform", "sandbox", "tenants")
    files = sorted(file for package in packages for file in (ROOT / package).glob("**/migrations/*.py"))
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in (*files, ROOT / "constraints.txt")))
    return f"template_{digest.hexdigest()[:16]}"


def _template(migrate, make):
    (folder := ROOT / "build/templates").mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock, tempfile.TemporaryDirectory(dir=folder) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return make(migrate, Path(scratch), _template_name())


def _make_on_sqlite(migrate, scratch, name):
    if not (template := scratch.with_name(name)).exists():
        migrate(CODEMODE_DATA_DIR=str(scratch))
        (scratch / "codemode.sqlite3").rename(template)
    return template


def _make_on_postgres(migrate, scratch, name):
    from tests.support.services import new_database

    server = Database({"DATABASE_URL": f"{POSTGRES}/postgres", "CODEMODE_DATA_DIR": scratch})
    if not server.sql("SELECT 1 FROM pg_database WHERE datname = ?", name):
        migrate(CODEMODE_DATA_DIR=str(scratch), DATABASE_URL=(url := new_database(POSTGRES)))
        server.sql(f"ALTER DATABASE {url.rpartition('/')[2]} RENAME TO {name}")
    return name
