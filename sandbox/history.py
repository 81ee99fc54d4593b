"""Reading the audit log: what a caller may see of it, and the filters that the console and the API share."""

from datetime import UTC, datetime
from typing import Any, TypeVar

import django_filters as filters
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet

from sandbox.audit.rows import first_id_at
from sandbox.models import AuditRow, Call, Execution
from tenants.callers import Caller, Power

Audited = TypeVar("Audited", bound=AuditRow)


def readable(caller: Caller, model: type[Audited]) -> QuerySet[Audited]:
    rows = model.objects.all()
    return rows if caller.can(Power.AUDIT) else rows.filter(caller=caller.id)


class MomentFilter(filters.IsoDateTimeFilter):
    """To the millisecond, by the ids, which rise with time and are in every index."""

    def __init__(self, lookup: str, help_text: str) -> None:
        years = [
            MinValueValidator(datetime(1970, 1, 1, tzinfo=UTC)),
            MaxValueValidator(datetime(9000, 1, 1, tzinfo=UTC)),
        ]
        super().__init__("id", lookup, validators=years, help_text=help_text)

    def filter(self, rows: QuerySet[Any], moment: datetime | None) -> Any:
        return super().filter(rows, moment and first_id_at(moment))


class AuditFilter(filters.FilterSet):
    caller = filters.CharFilter(help_text="Such as key:12 or user:3.")
    since = MomentFilter("gte", "Started at or after this time.")
    until = MomentFilter("lt", "Started before this time.")


class ExecutionFilter(AuditFilter):
    status = filters.ChoiceFilter(choices=Execution.Status.choices)


class CallFilter(AuditFilter):
    status = filters.ChoiceFilter(choices=Call.Status.choices)
    tool = filters.CharFilter()
    execution = filters.UUIDFilter()
