"""Who is asking, and how far that lets them go."""

from dataclasses import dataclass

from django.db import models

# One message for every cause, so that an outsider cannot tell which tenants and keys exist.
KEY_REFUSED = "Send a key of this tenant as `Authorization: Bearer <key>`. It must not be expired or revoked."


def bearer_secret(authorization: str) -> str:
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


class Role(models.TextChoices):
    AGENT = "agent"  # uses MCP, and reads the catalog and its own history
    AUDITOR = "auditor"  # also reads all of the tenant's history
    ADMIN = "admin"  # everything in the tenant


@dataclass(frozen=True, slots=True)
class Caller:
    tenant_id: int
    tenant: str
    id: str  # "key:<id>", or OPERATOR
    name: str
    role: str
    policy: str
    expires_at: float | None = None

    OPERATOR = "operator"  # someone at the command line, who needs no key
    is_authenticated = True  # for Django REST framework

    @property
    def reads_all_history(self) -> bool:
        return self.role in (Role.AUDITOR, Role.ADMIN)
