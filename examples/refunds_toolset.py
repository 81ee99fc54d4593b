"""A shop's orders and refunds, for docs/approvals.md. It moves no money."""

from typing import Annotated, TypedDict

from tenants.toolset import ToolError, Toolset

toolset = Toolset()

_RETURNED = {"A-1001": 40.0, "A-1002": 250.0}


class Order(TypedDict):
    order: str
    amount: float


@toolset.tool(effect="read")
def list_returns() -> list[Order]:
    """List the orders that were sent back, with what was paid for each."""
    return [{"order": order, "amount": amount} for order, amount in _RETURNED.items()]


@toolset.tool(effect="write")
def refund(order: str, amount: Annotated[float, "At most what was paid"]) -> str:
    """Refund an order that was sent back."""
    if order not in _RETURNED:
        raise ToolError("No such order was sent back.")
    if not 0 < amount <= _RETURNED[order]:
        raise ToolError(f"The amount must be above 0, and at most {_RETURNED[order]:.2f}.")
    return f"Refunded {amount:.2f} for {order}"
