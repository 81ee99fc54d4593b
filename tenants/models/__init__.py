from tenants.models.access import Member, Policy
from tenants.models.accounts import OAuthRecord, SourceAccount
from tenants.models.changes import Change
from tenants.models.clients import ClientGrant, ClientToken
from tenants.models.governance import ApprovalSettings, Guardrails, ToolChange
from tenants.models.identities import Identity
from tenants.models.installation import KeyCheck
from tenants.models.keys import Invitation, Key, OperatorKey
from tenants.models.sources import Source, SourceData, Tool
from tenants.models.tenant import Tenant, TenantOwned

__all__ = [
    "ApprovalSettings",
    "Change",
    "ClientGrant",
    "ClientToken",
    "Guardrails",
    "Identity",
    "Invitation",
    "Key",
    "KeyCheck",
    "Member",
    "OAuthRecord",
    "OperatorKey",
    "Policy",
    "Source",
    "SourceAccount",
    "SourceData",
    "Tenant",
    "TenantOwned",
    "Tool",
    "ToolChange",
]
