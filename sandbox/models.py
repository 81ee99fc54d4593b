"""The audit log. `audit.writer` writes these tables, and nothing else does but recovery."""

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
