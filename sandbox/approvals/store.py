"""A paused execution in the database. Each function is one step, which another process sees whole or not at all."""

import uuid
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

import msgspec
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from sandbox.approvals.deciding import close_requests, end_abandoned, end_paused
from sandbox.approvals.journal import Journal
from sandbox.audit.rows import CallRow
from sandbox.models import Approval, Call, Continuation, Execution
from sandbox.outcome import Failure, Outcome
from sandbox.worker.protocol import Returned
from tenants.callers import Caller
from tenants.effects import Effect
from tenants.encryption import DecryptionError, decrypt, encrypt
from tenants.models import ApprovalSettings, KeyCheck
from tenants.scoping import tenant_scope
from tenants.validation import some_of

MAX_PAUSED = 1000  # in a tenant
REPLY_LIFE = timedelta(days=1)
_Status = Execution.Status
_COPIED = ("tenant_id", "execution_id", "seq", "caller", "caller_name", "tool", "rule", "arguments")


class Resumable(NamedTuple):
    pause: int  # which of the execution's pauses this is
    journal: Journal
    refusals: dict[int, str | None]  # for each held call; None if it is approved


def pause(journal: Journal) -> Outcome | None:
    """The audit rows must be committed already. Returns None if it was given up for dead, or too many wait."""
    row = journal.trail.row
    sealed = encrypt(journal)
    with tenant_scope(row.tenant_id), transaction.atomic():
        KeyCheck.require_match()
        if Execution.objects.filter(status=_Status.PAUSED).count() >= MAX_PAUSED:
            return None
        if not Execution.objects.filter(pk=row.id, status=_Status.RUNNING).update(status=_Status.PAUSED):
            return None
        settings = ApprovalSettings.of(row.tenant_id)
        now, life = timezone.now(), timedelta(minutes=settings.expire_after_minutes)
        approvals = Approval.objects.bulk_create(
            Approval(
                id=uuid.UUID(call.id),
                **{name: getattr(call, name) for name in _COPIED},
                encrypted_arguments=encrypt(arguments_json.decode()),
                expires_at=now + life,
                announce_at=now if settings.encrypted_webhook else None,
            )
            for call, arguments_json, _ in journal.held
        )
        outcome = Outcome(str(uuid.UUID(row.id)), _waiting(approvals), "\n".join(journal.console), journal.writes)
        # A decision made at the last moment leaves as long again for the resume.
        state = {"encrypted_journal": sealed, "encrypted_reply": _seal(outcome), "expires_at": now + 2 * life}
        if not Continuation.objects.filter(pk=uuid.UUID(row.id)).update(pauses=F("pauses") + 1, **state):
            Continuation.objects.create(execution_id=row.id, tenant_id=row.tenant_id, **state)
        return outcome


def _waiting(approvals: list[Approval]) -> Failure:
    first = approvals[0]
    return Failure(
        "approval_required",
        f"The script is paused, and still waiting for an admin to approve {some_of([one.tool for one in approvals])}. "
        f"Give the user this link: {first.link} . Once that is decided, call execute with "
        f'{{"resume": "{uuid.UUID(str(first.execution_id))}"}}. Do not run the script again. '
        f"The request expires at {first.expires_at:%Y-%m-%d %H:%M} UTC.",
    )


def look_up(caller: Caller, execution_id: uuid.UUID) -> Resumable | Outcome | None:
    """What a resume should do: go on, give this reply, or with None wait for the resume that is under way."""
    with tenant_scope(caller.tenant_id):
        own = Execution.objects.filter(pk=execution_id, caller=caller.id)
        end_abandoned(own)  # at the command line there is no upkeep to do it
        # One query, so that the status and the reply are of the same moment.
        found = own.values_list("status", "continuation__pauses", "continuation__encrypted_reply").first()
        if found is None:
            return Outcome(None, Failure("invalid_arguments", "This caller has no execution of that id to resume."))
        status, pauses, reply = found
        if status == _Status.RUNNING:
            return None
        try:
            if status == _Status.PAUSED:
                return _look_up_paused(execution_id, pauses, reply)
            if reply and status != _Status.INTERRUPTED:
                return _unseal(reply)
        except DecryptionError:
            KeyCheck.require_match()  # or it is this process that has the wrong key
            end_paused(execution_id, "This script cannot be resumed: it paused under another CODEMODE_SECRET_KEY.")
        return _from_the_log(own.get())


def _look_up_paused(execution_id: uuid.UUID, pauses: int, reply: str) -> Resumable | Outcome | None:
    requests = Approval.objects.filter(execution=execution_id).defer("arguments", "encrypted_arguments").order_by("seq")
    now = timezone.now()
    if undecided := [one for one in requests if one.status == Approval.Status.PENDING and one.expires_at > now]:
        return replace(_unseal(reply), ending=_waiting(undecided))
    stored = Continuation.objects.filter(pk=execution_id, pauses=pauses)
    if not (sealed := stored.values_list("encrypted_journal", flat=True).first()):
        return None  # another resume has claimed it meanwhile
    journal, by_number = decrypt(sealed, Journal), {one.seq: one for one in requests}
    return Resumable(pauses, journal, {held.row.seq: _refusal(by_number[held.row.seq]) for held in journal.held})


def _refusal(approval: Approval) -> str | None:
    if approval.status == Approval.Status.APPROVED:
        return None
    if approval.status == Approval.Status.REJECTED:
        comment = f" They wrote: {approval.comment}" if approval.comment else ""
        return f"An admin rejected this call to {approval.tool}. Do not retry it.{comment}"
    return f"Nobody approved this call to {approval.tool} before the request expired."


def _from_the_log(execution: Execution) -> Outcome:
    if execution.status == _Status.INTERRUPTED:
        failure = Failure("sandbox_crashed", "The server stopped while this script ran, so it cannot be resumed.")
    elif execution.error_code:
        failure = Failure(execution.error_code, execution.error_message, execution.error_line)
    else:
        failure = Failure("invalid_arguments", "This execution has finished, and its reply is not kept.")
    sent = Call.objects.filter(execution=execution, effect__in=(Effect.WRITE, Effect.DESTRUCTIVE))
    sent = sent.exclude(status__in=(Call.Status.DENIED, Call.Status.INVALID)).exclude(error_code="cancelled")
    rows = sent.order_by("seq").values(*_COPIED, "status")
    return Outcome(str(execution.pk), failure, writes=[CallRow(**row) for row in rows])


def claim(resumable: Resumable, process: str) -> bool:
    """True for one resume alone. The journal is gone from then on, so that no crash can lead to a second."""
    row = resumable.journal.trail.row
    with tenant_scope(row.tenant_id), transaction.atomic():
        if Execution.objects.filter(pk=row.id, status=_Status.PAUSED).update(status=_Status.RUNNING, process=process):
            now = timezone.now()
            unclaimed = Continuation.objects.filter(pk=uuid.UUID(row.id), pauses=resumable.pause, expires_at__gt=now)
            if unclaimed.update(encrypted_journal="", encrypted_reply="", expires_at=now + REPLY_LIFE):
                close_requests(uuid.UUID(row.id))
                return True
            transaction.set_rollback(True)  # it has expired, or has been resumed and has paused again
        return False


def keep_reply(tenant_id: int, outcome: Outcome) -> None:
    with tenant_scope(tenant_id), transaction.atomic():
        KeyCheck.require_match()
        Continuation.objects.filter(pk=uuid.UUID(outcome.execution)).update(encrypted_reply=_seal(outcome))


def _seal(outcome: Outcome) -> str:
    return encrypt([outcome.execution, outcome.ending, outcome.console, outcome.writes, outcome.attachments])


def _unseal(reply: str) -> Outcome:
    execution, ending, console, writes, *attachments = decrypt(reply)
    shape: Any = Failure if "code" in ending else Returned
    return Outcome(
        execution, msgspec.convert(ending, shape), console, msgspec.convert(writes, list[CallRow]), *attachments
    )
