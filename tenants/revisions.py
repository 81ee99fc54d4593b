"""Every tenant's revision. It is read five times a second, so a reading that finds no change must cost little."""

import uuid

from django.db import DatabaseError, connection

from tenants.models import Tenant


class Revisions:
    def __init__(self) -> None:
        self._entries = ""
        self._by_slug: dict[str, uuid.UUID] = {}

    def get(self, slug: str) -> uuid.UUID | None:
        return self._by_slug.get(slug)

    def update(self, entries: str) -> set[str]:
        """Take what `read_revisions` gave. Returns the slugs of the tenants that came, went or changed."""
        if entries == self._entries:
            return set()
        before, now, self._entries = set(self._entries.split()), set(entries.split()), entries
        for entry in before - now:
            del self._by_slug[entry.partition(":")[0]]
        for entry in now - before:
            slug, _, revision = entry.partition(":")
            self._by_slug[slug] = uuid.UUID(revision)
        return {entry.partition(":")[0] for entry in before ^ now}


def read_revisions() -> str:
    """As one text, joined by the database, so that Python handles only the rows that changed."""
    join = "group_concat" if connection.vendor == "sqlite" else "string_agg"
    try:
        with connection.cursor() as cursor:
            cursor.execute(f"SELECT {join}(slug || ':' || revision, ' ') FROM {Tenant._meta.db_table}")
            return cursor.fetchone()[0] or ""
    except DatabaseError:
        connection.close()  # this thread keeps its connection open otherwise
        raise
