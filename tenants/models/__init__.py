from tenants.models.access import Key, Member, Policy
from tenants.models.sources import Source, SourceData, Tool
from tenants.models.tenant import Tenant, TenantOwned

__all__ = ["Key", "Member", "Policy", "Source", "SourceData", "Tenant", "TenantOwned", "Tool"]
