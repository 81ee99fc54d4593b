from datetime import date
from typing import Annotated, TypedDict

from tenants.demo.samples import ACCOUNTS, EXPENSE_ACCOUNTS, JOURNAL, REVENUE_ACCOUNTS
from tenants.toolset import ToolError, Toolset

toolset = Toolset()


class Summary(TypedDict):
    fiscalYear: int
    revenue: int
    expenses: int
    profit: int
    margin: float


class Finding(TypedDict):
    date: date
    amount: int
    memo: str


class LedgerAudit(TypedDict):
    accountNumber: str
    name: str
    entries: int
    debits: int
    credits: int
    balance: int
    unapproved: list[Finding]


@toolset.tool(effect="read")
async def get_financial_summary(fiscalYear: Annotated[int, "From 2024 to 2026"]) -> Summary:
    """Get a fiscal year's revenue, expenses, profit and margin."""
    entries = [entry for entry in JOURNAL if entry.day.year == fiscalYear]
    if not entries:
        raise ToolError(f"The books cover {JOURNAL[0].day.year} to {JOURNAL[-1].day.year}.")
    revenue = sum(entry.amount for entry in entries if entry.credit in REVENUE_ACCOUNTS)
    expenses = sum(entry.amount for entry in entries if entry.debit in EXPENSE_ACCOUNTS)
    profit = revenue - expenses
    margin = round(profit / revenue, 4)
    return {"fiscalYear": fiscalYear, "revenue": revenue, "expenses": expenses, "profit": profit, "margin": margin}


@toolset.tool(effect="read")
async def audit_ledger(accountNumber: Annotated[str, "Such as 1000"]) -> LedgerAudit:
    """Audit a ledger account: its debits, credits and balance, and the entries that nobody approved."""
    if accountNumber not in ACCOUNTS:
        raise ToolError(f"There is no such account. Known: {', '.join(ACCOUNTS)}.")
    entries = [entry for entry in JOURNAL if accountNumber in (entry.debit, entry.credit)]
    debits = sum(entry.amount for entry in entries if entry.debit == accountNumber)
    credits = sum(entry.amount for entry in entries if entry.credit == accountNumber)
    return {
        "accountNumber": accountNumber,
        "name": ACCOUNTS[accountNumber],
        "entries": len(entries),
        "debits": debits,
        "credits": credits,
        "balance": debits - credits,
        "unapproved": [{"date": e.day, "amount": e.amount, "memo": e.memo} for e in entries if not e.approved],
    }
