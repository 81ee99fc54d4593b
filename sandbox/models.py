"""What ran. `audit.writer` writes executions and calls; only recovery and approvals ever change their status."""

from django.conf import settings
from django.db import models

from tenants.models import Tenant, TenantOwned


class Process(models.Model):
    """A process that runs scripts. It counts as dead once its heartbeat stops."""

    id = models.UUIDField(primary_key=True)
    host = models.CharField(max_length=255)
    pid = models.PositiveIntegerField()
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.host}:{self.pid}"


class AuditRow(TenantOwned):
    """Payloads are JSON text, redacted and capped, beside the size and hash of the whole."""

    id = models.UUIDField(primary_key=True)  # rises with time
    # Rows of many tenants are committed together, so one tenant's deletion must not be able to fail the batch.
    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, db_index=False, db_constraint=False)
    caller = models.CharField(max_length=64)
    caller_name = models.CharField(max_length=150)
    started_at = models.DateTimeField()
    duration_ms = models.FloatField(null=True)
    error_code = models.CharField(max_length=32, blank=True)
    error_message = models.TextField(blank=True)
    result = models.TextField(blank=True)
    result_size = models.PositiveIntegerField()
    result_sha256 = models.CharField(max_length=64, blank=True)

    class Meta:
        abstract = True


class Execution(AuditRow):
    class Status(models.TextChoices):
        RUNNING = "running"
        PAUSED = "paused"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        INTERRUPTED = "interrupted"

    class Kind(models.TextChoices):
        SCRIPT = "script"
        DIRECT = "direct"  # a client's own call to an always-visible tool

    status = models.CharField(max_length=12, choices=Status.choices)
    kind = models.CharField(max_length=8, choices=Kind.choices)
    process = models.UUIDField()
    policy = models.CharField(max_length=50)
    caller_role = models.CharField(max_length=10)
    client = models.CharField(max_length=100, blank=True, help_text="The OAuth client that acted for the caller.")
    script = models.TextField(blank=True)
    console = models.TextField(blank=True)
    error_line = models.PositiveIntegerField(null=True)
    call_count = models.PositiveIntegerField()

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "id"], name="execution_tenant"),
            models.Index(fields=["status", "tenant", "id"], name="execution_status"),
            models.Index(fields=["caller", "tenant", "id"], name="execution_caller"),
        ]

    def __str__(self) -> str:
        return str(self.id)


class Call(AuditRow):
    class Status(models.TextChoices):
        STARTED = "started"
        OK = "ok"
        ERROR = "error"
        DENIED = "denied"
        INVALID = "invalid"
        PENDING = "pending"
        UNKNOWN = "unknown"

    execution = models.ForeignKey(Execution, on_delete=models.CASCADE, related_name="calls", db_constraint=False)
    seq = models.PositiveIntegerField()
    tool = models.CharField(max_length=300)
    effect = models.CharField(max_length=12, blank=True)
    rule = models.TextField(blank=True)
    verdict = models.CharField(max_length=8, blank=True, help_text="The policy's: allow, approve or deny.")
    status = models.CharField(max_length=12, choices=Status.choices)
    arguments = models.TextField(blank=True)
    arguments_size = models.PositiveIntegerField()
    arguments_sha256 = models.CharField(max_length=64, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "id"], name="call_tenant"),
            models.Index(fields=["status", "tenant", "id"], name="call_status"),
            models.Index(fields=["caller", "tenant", "id"], name="call_caller"),
            models.Index(fields=["tenant", "tool", "id"], name="call_tool"),
        ]

    def __str__(self) -> str:
        return f"{self.tool} in {self.execution_id}"


class StopRequest(models.Model):
    """Tells the process that runs an execution to cancel it."""

    execution = models.OneToOneField(Execution, on_delete=models.CASCADE, primary_key=True)
    requested_by = models.CharField(max_length=150)

    def __str__(self) -> str:
        return f"stop {self.execution_id}"


class Approval(TenantOwned):
    """A request to send one held call."""

    class Status(models.TextChoices):
        PENDING = "pending"
        APPROVED = "approved"
        REJECTED = "rejected"
        EXPIRED = "expired"

    id = models.UUIDField(primary_key=True)  # the call's own
    execution = models.ForeignKey(Execution, on_delete=models.CASCADE, related_name="approvals")
    seq = models.PositiveIntegerField()
    caller = models.CharField(max_length=64)
    caller_name = models.CharField(max_length=150)
    tool = models.CharField(max_length=300)
    rule = models.TextField()
    arguments = models.TextField(help_text="JSON, as the audit log keeps it.")
    encrypted_arguments = models.TextField(blank=True, help_text="Exact, for as long as the call may be sent.")
    status = models.CharField(max_length=10, choices=Status.choices, default=Status.PENDING)
    requested_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    decided_at = models.DateTimeField(null=True)
    decided_by = models.CharField(max_length=64, blank=True)
    decided_by_name = models.CharField(max_length=150, blank=True)
    comment = models.TextField(max_length=1000, blank=True)
    announce_at = models.DateTimeField(null=True, db_index=True, help_text="When the webhook is next tried.")
    announcements = models.PositiveSmallIntegerField(default=0)

    class Meta:
        indexes = [
            models.Index(fields=["tenant", "id"], name="approval_tenant"),
            models.Index(fields=["status", "tenant", "id"], name="approval_status"),
        ]

    def __str__(self) -> str:
        return f"{self.tool} in {self.execution_id}"

    @property
    def link(self) -> str:
        return f"{settings.CODEMODE_PUBLIC_URL}/console/t/{self.tenant.slug}/approvals/{self.pk}/"


class Continuation(TenantOwned):
    """What a resume needs of an execution that has paused. It is no part of the audit log."""

    execution = models.OneToOneField(Execution, on_delete=models.CASCADE, primary_key=True)
    pauses = models.PositiveIntegerField(default=0)
    encrypted_journal = models.TextField(blank=True, help_text="Emptied by the resume that claims it.")
    encrypted_reply = models.TextField(blank=True, help_text="For every other resume.")
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return str(self.execution_id)


class Tally(TenantOwned):
    """How many executions, or calls of one tool, had one outcome in one hour."""

    tenant = models.ForeignKey(Tenant, on_delete=models.CASCADE, db_index=False, db_constraint=False)
    hour = models.DateTimeField()
    kind = models.CharField(max_length=10)  # "execution" or "call"
    tool = models.CharField(max_length=300, blank=True)
    outcome = models.CharField(max_length=32)  # a call's status; an execution's error code, or "succeeded"
    bucket = models.PositiveSmallIntegerField()  # of an execution's duration
    count = models.PositiveBigIntegerField()
    total_ms = models.FloatField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["tenant", "kind", "hour", "tool", "outcome", "bucket"], name="tally_cell")
        ]

    def __str__(self) -> str:
        return f"{self.count} {self.kind}s at {self.hour}"
