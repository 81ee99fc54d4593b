from dataclasses import replace


def test_any_node_serves_any_tenant(make_node, upstream):
    with make_node().serving() as one, make_node().serving() as other:
        tenant = one.tenant("acme", [upstream.source()])
        assert replace(tenant, platform=other).execute("callTool('up_save', {n: 1})").value == {"n": 1}
        assert tenant.call_statuses() == [("up_save", "ok")]
