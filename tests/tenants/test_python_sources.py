import pytest

from tests.support.platform import Tenant
from tests.support.processes import eventually, in_background

AWKWARD = {"name": "py", "kind": "python", "toolset": "awkward:toolset"}
SUPPORT = {"name": "support", "kind": "python", "toolset": "demo_support"}


def test_a_blocked_tool_stalls_nothing_else(make_tenant):
    tenant = make_tenant(AWKWARD)
    blocked = in_background(tenant.execute, "callTool('py_block')")
    eventually(lambda: tenant.rows("calls/?status=started"))
    tenant.execute("callTool('py_release')")
    assert blocked.result().value is True


def test_type_hints_give_the_schema_and_the_values(make_tenant):
    tenant = make_tenant(AWKWARD).with_new_key("--name", "bot")
    assert tenant.execute("callTool('py_weekday', {booking: {day: '2030-01-01'}})").text == "Tuesday for 1"
    assert tenant.execute("callTool('py_weekday', {booking: {day: 'soon'}})").code == "invalid_arguments"
    assert tenant.execute("callTool('py_whoami')").value == [tenant.slug, "bot", "agent"]
    assert tenant.execute("callTool('py_whoami', {caller: 'admin'})").code == "invalid_arguments"
    assert tenant.call("search", query="booking").text == "py_weekday(booking, tags?): Name the day of a booking."


def test_an_unexpected_exception_goes_to_the_log_and_not_the_script(platform, make_tenant):
    reply = make_tenant(AWKWARD).execute("callTool('py_crash')")
    assert reply.code == "tool_error" and "very-private" not in reply.message
    assert "very-private" in platform.output
    assert make_tenant(AWKWARD).execute("callTool('py_first_of_nothing')").code == "tool_error"


def test_tickets_are_real_rows_of_one_tenant(make_tenant):
    ours, theirs = (make_tenant(SUPPORT, allow_destructive=True) for _ in range(2))
    ticket = ours.execute("callTool('support_create_ticket', {title: 'Help'})").value
    delete, status = (
        f"callTool('support_delete_ticket', {{id: {ticket['id']}}})",
        "callTool('support_get_system_status')",
    )
    assert theirs.execute(delete).code == "tool_error"
    assert [tenant.execute(status).value["openTickets"] for tenant in (ours, theirs)] == [1, 0]
    assert ours.execute(delete).value == {"deleted": ticket["id"]}
    assert ours.execute(status).value["openTickets"] == 0


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("data_aggregate_sum", {"values": []}, {"sum": 0, "avg": None, "count": 0}),
        ("inventory_check_stock", {"sku": "SKU-1001"}, {"quantity": 165, "inStock": True}),
        ("inventory_report", {"facilityId": "WH-WEST"}, {"units": 885, "lowStock": ["SKU-1001", "SKU-1003"]}),
        ("finance_get_financial_summary", {"fiscalYear": 2024}, {"revenue": 278_400, "profit": 68_900}),
        ("finance_audit_ledger", {"accountNumber": "1200"}, {"entries": 6, "balance": 0}),
        ("support_get_system_status", {}, {"sources": 4, "tools": 10}),
    ],
)
def test_the_demo_tools_compute_from_the_sample_data(platform, tool, arguments, expected):
    demo = Tenant(platform, "demo", "").with_new_key()
    assert demo.call(tool, **arguments).value.items() >= expected.items()
