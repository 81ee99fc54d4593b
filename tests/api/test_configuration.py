from dataclasses import replace

from tests.support.processes import eventually

SUM = "return await callTool('data_aggregate_sum', {values: [1, 2]})"


def test_an_operator_runs_a_tenant_from_start_to_end(operator, slug):
    created = operator.ok("POST", "", 201, slug=slug, retention_days=30)
    assert (created["retention_days"], created["worker_pool_size"]) == (30, 4)
    assert created["endpoint"].endswith(f"/t/{slug}/mcp")
    assert "already" in operator.refused("POST", "", slug=slug)["message"]
    assert created in operator.rows("?page_size=500")
    assert [policy["name"] for policy in operator.rows(f"{slug}/policies/")] == ["default"]
    changed = operator.ok("PATCH", f"{slug}/", slug=slug, suspended=True, retention_days=None)
    assert changed == operator.ok("GET", f"{slug}/") == created | {"suspended": True, "retention_days": None}
    operator.ok("DELETE", f"{slug}/", 204)
    assert operator.refused("GET", f"{slug}/", 404)["message"] == "There is no such tenant."


def test_an_admin_cannot_lift_their_own_limits(admin):
    assert admin.refused("PATCH", "", 403, max_concurrent_executions=10_000)["code"] == "permission_denied"


def test_a_changed_policy_applies_and_is_logged(tenant, admin, api_of):
    rules = [{"tools": "data_agg*", "action": "deny"}]
    policy = admin.ok("PATCH", "policies/default/", rules=rules)
    assert admin.ok("PATCH", "policies/default/", **policy) == policy  # what was read can be sent back
    assert eventually(lambda: tenant.execute(SUM).result["isError"])
    [change] = api_of(tenant, "auditor").rows("changes/?via=api")
    assert (change["action"], change["name"], change["fields"]) == ("changed", "default", {"rules": [[], rules]})


def test_every_bad_field_is_named_and_nothing_is_saved(admin):
    error = admin.refused("POST", "policies/", name="v1.2", timeout_ms=1, max_tool_calls=True)
    assert (error["code"], error["fields"].keys()) == ("invalid", {"timeout_ms", "max_tool_calls"})
    assert "Did you mean timeout_ms?" in admin.refused("POST", "policies/", name="v1.2", timeout=1)["message"]
    admin.refused("GET", "policies/v1.2/", 404)


def test_a_policy_can_be_deleted_once_no_key_uses_it(admin):
    admin.ok("POST", "policies/", 201, name="v1.2")
    key = admin.ok("POST", "keys/", 201, name="bot", policy="v1.2")
    assert "in use by key bot" in admin.refused("DELETE", "policies/v1.2/")["message"]
    assert admin.ok("PATCH", f"keys/{key['id']}/", policy=None)["policy"] == "default"
    admin.ok("DELETE", "policies/v1.2/", 204)


def test_a_key_is_shown_once_then_rotated_and_revoked(tenant, admin):
    def statuses(*keys):
        return [replace(tenant, key=key["secret"]).get("changes/").status_code for key in keys]

    first = admin.ok("POST", "keys/", 201, name="bot", role="auditor", expires_at="2090-01-01T00:00:00Z")
    second = admin.ok("POST", f"keys/{first['id']}/rotate/", 201, grace=60)
    assert (second["name"], second["role"], statuses(first, second)) == ("bot", "auditor", [200, 200])
    third = admin.ok("POST", f"keys/{second['id']}/rotate/", 201)
    admin.ok("DELETE", f"keys/{first['id']}/", 204)
    assert statuses(first, second, third) == [401, 401, 200]
    assert [key["status"] for key in admin.rows("keys/")[:3]] == ["active", "revoked", "revoked"]
    assert third["secret"] not in admin.get("keys/").text + admin.get("changes/").text
    for bad in ({"role": "operator"}, {"expires_at": "soon"}, {"policy": 7}, {"secret": "mine"}):
        assert admin.refused("POST", "keys/", **bad)["fields"].keys() == bad.keys()


def test_an_admin_invites_and_an_operator_adds_members(tenant, admin, operator):
    invitation = admin.ok("POST", "invitations/", 201, name="Ada", role="auditor")
    assert invitation.pop("link").startswith(f"{tenant.platform.url}/console/join/")
    assert admin.rows("invitations/") == [invitation]
    admin.ok("DELETE", f"invitations/{invitation['id']}/", 204)
    assert admin.rows("invitations/")[0]["status"] == "revoked"

    admin.refused("POST", "members/", 403, user="admin")
    member = operator.ok("POST", f"{tenant.slug}/members/", 201, user="admin")
    assert (member["user"], member["role"], member["policy"]) == ("admin", "agent", "default")
    assert admin.ok("PATCH", f"members/{member['id']}/", role="auditor", policy=None) == member | {"role": "auditor"}
    admin.ok("DELETE", f"members/{member['id']}/", 204)
    assert admin.rows("members/") == []


def test_another_tenants_rows_cannot_be_reached_by_id(admin, make_tenant, api_of):
    key = admin.ok("POST", "keys/", 201)
    outsider = api_of(make_tenant(), "admin")
    for method, path in [("GET", ""), ("PATCH", ""), ("DELETE", ""), ("POST", "rotate/")]:
        outsider.refused(method, f"keys/{key['id']}/{path}", 404)
