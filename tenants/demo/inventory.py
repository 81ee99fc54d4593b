from typing import Annotated, TypedDict

from tenants.demo.samples import STOCK
from tenants.toolset import ToolError, Toolset

toolset = Toolset()


class Stock(TypedDict):
    sku: str
    name: str
    quantity: int
    inStock: bool
    byFacility: dict[str, int]


class Report(TypedDict):
    facilities: list[str]
    skus: list[str]
    units: int
    value: float
    lowStock: list[str]


@toolset.tool(effect="read")
async def check_stock(sku: Annotated[str, "Such as SKU-1001"]) -> Stock:
    """Check how many units of a product are in stock, and in which warehouses."""
    lines = [line for line in STOCK if line.sku == sku]
    if not lines:
        raise ToolError(f"No product has that SKU. Known: {', '.join(sorted({line.sku for line in STOCK}))}.")
    quantity = sum(line.quantity for line in lines)
    by_facility = {line.facility: line.quantity for line in lines}
    return {"sku": sku, "name": lines[0].name, "quantity": quantity, "inStock": quantity > 0, "byFacility": by_facility}


@toolset.tool(effect="read")
async def report(facilityId: Annotated[str | None, "Such as WH-EAST. All warehouses if omitted"] = None) -> Report:
    """Report on the inventory of one warehouse or all: units, value, and the products to reorder."""
    lines = [line for line in STOCK if facilityId in (None, line.facility)]
    if not lines:
        raise ToolError(f"There is no such facility. Known: {', '.join(sorted({line.facility for line in STOCK}))}.")
    return {
        "facilities": sorted({line.facility for line in lines}),
        "skus": sorted({line.sku for line in lines}),
        "units": sum(line.quantity for line in lines),
        "value": sum(line.quantity * line.unit_cost for line in lines),
        "lowStock": sorted({line.sku for line in lines if line.quantity < line.reorder_at}),
    }
