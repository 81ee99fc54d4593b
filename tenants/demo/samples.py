"""The stock and the books of an imaginary hardware wholesaler."""

from datetime import date
from typing import NamedTuple


class StockLine(NamedTuple):
    sku: str
    name: str
    facility: str
    quantity: int
    reorder_at: int
    unit_cost: float


class JournalEntry(NamedTuple):
    day: date
    debit: str
    credit: str
    amount: int
    memo: str
    approved: bool = True


STOCK = [
    StockLine("SKU-1001", "Cordless drill", "WH-EAST", 140, 40, 61.50),
    StockLine("SKU-1001", "Cordless drill", "WH-WEST", 25, 40, 61.50),
    StockLine("SKU-1002", "Socket set", "WH-EAST", 310, 80, 23.25),
    StockLine("SKU-1002", "Socket set", "WH-NORTH", 95, 80, 23.25),
    StockLine("SKU-1003", "Work light", "WH-WEST", 0, 30, 14.00),
    StockLine("SKU-1004", "Safety goggles", "WH-EAST", 1200, 300, 2.75),
    StockLine("SKU-1004", "Safety goggles", "WH-WEST", 860, 300, 2.75),
    StockLine("SKU-1005", "Step ladder", "WH-NORTH", 18, 20, 48.00),
    StockLine("SKU-1006", "Tape measure", "WH-NORTH", 540, 100, 4.50),
]

ACCOUNTS = {"1000": "Cash", "1200": "Receivables", "4000": "Sales", "5000": "Cost of goods", "6000": "Operations"}
REVENUE_ACCOUNTS = ("4000",)
EXPENSE_ACCOUNTS = ("5000", "6000")

JOURNAL = [
    JournalEntry(date(2024, 3, 29), "1200", "4000", 182_000, "Spring orders"),
    JournalEntry(date(2024, 4, 26), "1000", "1200", 182_000, "Spring orders paid"),
    JournalEntry(date(2024, 6, 14), "5000", "1000", 121_500, "Stock purchase"),
    JournalEntry(date(2024, 10, 4), "1000", "4000", 96_400, "Trade fair sales"),
    JournalEntry(date(2024, 12, 20), "6000", "1000", 88_000, "Rent and wages"),
    JournalEntry(date(2025, 3, 28), "1200", "4000", 214_300, "Spring orders"),
    JournalEntry(date(2025, 5, 2), "1000", "1200", 190_000, "Spring orders paid in part"),
    JournalEntry(date(2025, 6, 13), "5000", "1000", 140_200, "Stock purchase"),
    JournalEntry(date(2025, 8, 22), "6000", "1000", 12_750, "Forklift repair", approved=False),
    JournalEntry(date(2025, 10, 3), "1000", "4000", 118_900, "Trade fair sales"),
    JournalEntry(date(2025, 12, 19), "6000", "1000", 93_500, "Rent and wages"),
    JournalEntry(date(2026, 3, 27), "1200", "4000", 251_800, "Spring orders"),
    JournalEntry(date(2026, 4, 30), "1000", "1200", 276_100, "Orders paid"),
    JournalEntry(date(2026, 6, 12), "5000", "1000", 163_900, "Stock purchase"),
    JournalEntry(date(2026, 10, 2), "1000", "4000", 131_200, "Trade fair sales", approved=False),
    JournalEntry(date(2026, 12, 18), "6000", "1000", 101_000, "Rent and wages"),
]
