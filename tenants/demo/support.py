import time
from typing import Annotated, Literal, TypedDict

from msgspec import Meta

from tenants.demo.models import Ticket
from tenants.models import Source, Tool
from tenants.toolset import Caller, ToolError, Toolset

toolset = Toolset()


class Status(TypedDict):
    tenant: str
    databaseMs: float
    sources: int
    tools: int
    openTickets: int


class Created(TypedDict):
    id: int
    title: str
    priority: str


class Deleted(TypedDict):
    deleted: int


@toolset.tool(effect="read")
def get_system_status(caller: Caller) -> Status:
    """Get the system's health: database response time, and the tenant's sources, tools and open tickets."""
    began = time.perf_counter()
    tickets = Ticket.objects.count()
    return {
        "tenant": caller.tenant,
        "databaseMs": round((time.perf_counter() - began) * 1000, 2),
        "sources": Source.objects.filter(enabled=True).count(),
        "tools": Tool.objects.filter(enabled=True, source__enabled=True).count(),
        "openTickets": tickets,
    }


@toolset.tool(effect="write")
def create_ticket(
    caller: Caller,
    title: Annotated[str, Meta(min_length=1, max_length=200)],
    description: Annotated[str, Meta(max_length=10_000)] = "",
    priority: Literal["low", "normal", "high"] = "normal",
) -> Created:
    """Open a support ticket."""
    ticket = Ticket.objects.create(
        tenant_id=caller.tenant_id, title=title, description=description, priority=priority, created_by=caller.name
    )
    return {"id": ticket.pk, "title": title, "priority": priority}


@toolset.tool(effect="destructive")
def delete_ticket(id: int) -> Deleted:
    """Delete a support ticket for good."""
    count, _ = Ticket.objects.filter(pk=id).delete()
    if not count:
        raise ToolError(f"There is no ticket {id}.")
    return {"deleted": id}
