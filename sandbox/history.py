"""Reading the audit log: what a caller may see of it, and the filters that the console and the API share."""

import uuid
from datetime import UTC, datetime
from typing import Any, TypeVar

import django_filters as filters
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Exists, OuterRef, Q, QuerySet

from sandbox.audit.rows import first_id_at
from sandbox.models import AuditRow, Call, Execution
from tenants.callers import Caller, Power

Audited = TypeVar("Audited", bound=AuditRow)

MAX_SEARCHED_ROWS = 10_000  # by one page, when no single index answers its filters


def readable(caller: Caller, model: type[Audited]) -> QuerySet[Audited]:
    return model.objects.filter(*_restrictions(caller))


def _restrictions(caller: Caller) -> list[Q]:
    return [] if caller.can(Power.AUDIT) else [Q(caller=caller.id)]


def calls_of(execution: Execution | uuid.UUID) -> QuerySet[Call]:
    """Of an execution that is `readable`. Naming the tenant too would make SQLite walk all of that tenant's calls."""
    return Call._base_manager.filter(execution=execution)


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
    execution = filters.UUIDFilter(method="_of_execution")

    def _of_execution(self, rows: QuerySet[Call], name: str, execution: uuid.UUID) -> QuerySet[Call]:
        return rows.filter(pk__in=calls_of(execution).values("pk"))


def search(
    caller: Caller, model: type[Audited], chosen: AuditFilter, before: uuid.UUID | None
) -> tuple[QuerySet[Audited], uuid.UUID | None]:
    """The readable rows that a valid filter picks, newest first, and the id at which the search gave up, if it did.

    Each index holds one filter. Several at once could mean reading every row to find none, so then the search walks
    only the index of the rarest, and only so far.
    """
    values = chosen.form.cleaned_data
    span = model.objects.filter(Q(pk__lt=before) if before else Q()).order_by("-pk")
    for name in ("since", "until"):
        span = chosen.filters[name].filter(span, values[name])
    terms = [Q((name, values[name])) for name in ("status", "caller", "tool") if values.get(name)]
    terms += _restrictions(caller)
    if len(terms) < 2:
        return chosen.filter_queryset(span.filter(*_restrictions(caller))), None
    ends = {term: span.filter(term).values_list("pk", flat=True)[MAX_SEARCHED_ROWS:].first() for term in terms}
    rarest, end = min(ends.items(), key=lambda pair: pair[1].int if pair[1] else 0)
    wanted = chosen.filter_queryset(readable(caller, model)).filter(pk=OuterRef("pk"))
    return span.filter(rarest, Q(pk__gte=end) if end else Q(), Exists(wanted)), end
