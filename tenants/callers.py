"""Who is asking, and how far that lets them go. The console, the API and the commands all decide by this."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from django.core.exceptions import PermissionDenied
from django.db import models

# One message for every cause, so that an outsider cannot tell which tenants and keys exist.
KEY_REFUSED = "Send a key of this tenant as `Authorization: Bearer <key>`. It must not be expired or revoked."
ACCESS_ENDED = "This caller's access has ended, or its tenant is suspended."
OPERATOR = "operator"  # a role in every tenant, which no tenant can grant


def bearer_secret(authorization: str) -> str:
    scheme, _, secret = authorization.partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


class Role(models.TextChoices):
    AGENT = "agent"
    AUDITOR = "auditor"
    ADMIN = "admin"


class Power(IntEnum):
    """Each includes those before it."""

    USE = 1  # run scripts; read the catalog and one's own history
    AUDIT = 2  # read all of the tenant's history, its statistics and its log of changes
    ADMINISTER = 3  # read and change its sources, policies, keys and members
    OPERATE = 4  # whatever touches the host or spans tenants


_POWERS = {Role.AGENT: Power.USE, Role.AUDITOR: Power.AUDIT, Role.ADMIN: Power.ADMINISTER, OPERATOR: Power.OPERATE}
_HOLDERS = {Power.AUDIT: "an auditor or admin", Power.ADMINISTER: "an admin", Power.OPERATE: "the operator"}


@dataclass(frozen=True, slots=True)
class Caller:
    tenant_id: int  # 0 for an operator who is not in any tenant
    tenant: str
    id: str  # "key:<id>", "user:<id>", "operator-key:<id>", or "operator" at the command line
    name: str
    role: str
    policy: str
    via: str = "mcp"  # or "console", "api" or "command"
    expires_at: float | None = None
    has_chosen_policy: bool = False  # as an admin may, to try one out
    client: str = ""  # the name of the OAuth client that acts for a member
    grant_id: int | None = None  # that client's, without which its access ends

    is_authenticated = True  # for Django REST framework

    @classmethod
    def at_command_line(cls, tenant_id: int = 0, tenant: str = "", policy: str = "") -> Self:
        return cls(tenant_id, tenant, OPERATOR, "command line", OPERATOR, policy, via="command")

    def can(self, power: Power) -> bool:
        return _POWERS[self.role] >= power

    def require(self, power: Power, what: str) -> None:
        if not self.can(power):
            raise PermissionDenied(f"Only {_HOLDERS[power]} can {what}.")
