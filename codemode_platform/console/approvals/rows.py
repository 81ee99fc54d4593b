"""Requests as lists show them."""

from django.db.models import QuerySet

from sandbox.approvals.deciding import readable_approvals
from sandbox.models import Approval, Execution
from tenants.callers import Caller

MAX_OF_AN_EXECUTION = 200


def request_rows(caller: Caller) -> QuerySet[Approval]:
    return readable_approvals(caller).defer("encrypted_arguments").order_by("-pk")


def pending_requests(caller: Caller) -> QuerySet[Approval]:
    return request_rows(caller).filter(status=Approval.Status.PENDING)


def requests_of(execution: Execution) -> list[Approval]:
    """The latest of an execution that is `readable`, in order. All that are pending are among them."""
    rows = Approval._base_manager.filter(execution=execution).defer("encrypted_arguments")
    return list(rows.order_by("-seq")[:MAX_OF_AN_EXECUTION])[::-1]
