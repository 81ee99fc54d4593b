"""What people, and the passing of time, do to a paused execution."""

import uuid
from contextlib import suppress

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from sandbox.models import Approval, Call, Continuation, Execution
from tenants.callers import Caller, Power
from tenants.encryption import DecryptionError, decrypt
from tenants.scoping import every_tenant
from tenants.services.fields import fill

BATCH = 500


def readable_approvals(caller: Caller) -> QuerySet[Approval]:
    rows = Approval.objects.all()
    return rows if caller.can(Power.AUDIT) else rows.filter(caller=caller.id)


def arguments_for(caller: Caller, approval: Approval) -> str:
    """JSON. Exact if they can be, and otherwise as the audit log keeps them."""
    return exact_arguments(caller, approval) or approval.arguments


def exact_arguments(caller: Caller, approval: Approval) -> str | None:
    """JSON, for whoever can decide, while the call may still be sent."""
    if approval.encrypted_arguments and caller.can(Power.ADMINISTER):
        with suppress(DecryptionError):  # then its journal is lost too, and the call can never be sent
            return str(decrypt(approval.encrypted_arguments))
    return None


def decide(caller: Caller, approval: Approval, *, approve: bool, comment: str = "") -> None:
    caller.require(Power.ADMINISTER, "decide on a request")
    if approval.caller == caller.id:
        raise PermissionDenied("Whoever ran a script cannot decide on its requests. Another admin must.")
    fill(approval, {"comment": comment}, ["comment"])
    now = timezone.now()
    is_decided = Approval.objects.filter(pk=approval.pk, status=Approval.Status.PENDING, expires_at__gt=now).update(
        status=Approval.Status.APPROVED if approve else Approval.Status.REJECTED,
        decided_at=now,
        decided_by=caller.id,
        decided_by_name=caller.name,
        comment=approval.comment,
        announce_at=None,
        **({} if approve else {"encrypted_arguments": ""}),
    )
    approval.refresh_from_db()
    if not is_decided:
        status = Approval.Status.EXPIRED if approval.status == Approval.Status.PENDING else approval.status
        raise ValidationError(f"This request is already {status}.")


def end_paused(execution_id: uuid.UUID, message: str) -> bool:
    """Returns False if it is not paused."""
    error = {"error_code": "cancelled", "error_message": message}
    with transaction.atomic():
        paused = Execution.objects.filter(pk=execution_id, status=Execution.Status.PAUSED)
        if not paused.update(status=Execution.Status.FAILED, **error):
            return False
        Call.objects.filter(execution=execution_id, status=Call.Status.PENDING).update(
            status=Call.Status.ERROR, **error
        )
        Continuation.objects.filter(pk=execution_id).only("pk").delete()
        close_requests(execution_id)
        return True


def close_requests(execution_id: uuid.UUID) -> None:
    approvals = Approval.objects.filter(execution=execution_id)
    approvals.filter(status=Approval.Status.PENDING).update(status=Approval.Status.EXPIRED)
    approvals.update(encrypted_arguments="", announce_at=None)


def end_abandoned(executions: QuerySet[Execution]) -> None:
    """Ends the paused ones that are overdue, or that were told to stop just before they paused."""
    paused = executions.filter(status=Execution.Status.PAUSED)
    for execution_id, name in paused.filter(stoprequest__isnull=False).values_list("pk", "stoprequest__requested_by"):
        end_paused(execution_id, f"{name} cancelled this execution. Do not retry it.")
    overdue = paused.filter(continuation__expires_at__lte=timezone.now())
    for execution_id in overdue.values_list("pk", flat=True)[:BATCH]:
        end_paused(execution_id, "This script was not resumed in time. Its held calls were not sent.")


def expire() -> None:
    now = timezone.now()
    with every_tenant():  # upkeep that no tenant asks for
        overdue = Approval.objects.filter(status=Approval.Status.PENDING, expires_at__lte=now)
        if overdue.exists():  # an update would take SQLite's write lock even for nothing
            overdue.update(status=Approval.Status.EXPIRED, encrypted_arguments="", announce_at=None)
        end_abandoned(Execution.objects.all())
        replies = Continuation.objects.filter(expires_at__lte=now, encrypted_journal="")
        if replies.exists():
            replies.only("pk").delete()
