from typing import Annotated, TypedDict

from tenants.toolset import Toolset

toolset = Toolset()
Number = int | float  # `float` alone would turn 68 into 68.0


class Filtered(TypedDict):
    filtered: list[Number]


class Aggregate(TypedDict):
    sum: Number
    avg: float | None
    count: int


class Formatted(TypedDict):
    formatted: list[str]


@toolset.tool(effect="read")
async def filter_records(values: list[Number], min: Annotated[Number, "The smallest value to keep"]) -> Filtered:
    """Filter a list of numbers, keeping those at or above a minimum."""
    return {"filtered": [value for value in values if value >= min]}


@toolset.tool(effect="read")
async def aggregate_sum(values: list[Number]) -> Aggregate:
    """Total a list of numbers: their sum, average and count."""
    total = sum(values)
    return {"sum": total, "avg": total / len(values) if values else None, "count": len(values)}


@toolset.tool(effect="read")
async def transform_format(prefix: str, values: list[Number]) -> Formatted:
    """Format each number as a numbered label, such as "PREFIX-1: 68"."""
    return {"formatted": [f"{prefix}-{position}: {value}" for position, value in enumerate(values, 1)]}
