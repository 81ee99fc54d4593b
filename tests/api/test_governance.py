from tests.support.upstream import READ, tool

LARGE_SUMS = [{"tools": "data_aggregate_sum", "when": "size(args.values) > 1", "action": "approve"}]


def test_a_rehearsal_saves_nothing_and_takes_a_new_name_too(tenant, admin):
    tenant.execute("for (const values of [[1], [1, 2], Array(9000).fill(1)]) callTool('data_aggregate_sum', {values})")
    for name in ("default", "unsaved"):
        found = admin.ok("POST", f"policies/{name}/rehearse/", rules=LARGE_SUMS)
        assert (found["calls"], found["different"], found["undecidable"]) == (3, 1, 1)
        changed = found["examples"][0]
        assert (changed["arguments"], changed["was"], changed["would_be"]) == ({"values": [1, 2]}, "allow", "approve")
    assert [(policy["name"], policy["rules"]) for policy in admin.rows("policies/")] == [("default", [])]
    assert {call["verdict"] for call in admin.rows("calls/")} == {"allow"}

    admin.ok("POST", "policies/", 201, name="unused", rules=LARGE_SUMS)
    assert admin.ok("POST", "policies/unused/rehearse/")["calls"] == 0
    bad = [LARGE_SUMS[0] | {"when": "args."}]
    assert "rules[0].when" in admin.refused("POST", "policies/default/rehearse/", rules=bad)["message"]
    assert "renamed" in admin.refused("POST", "policies/default/rehearse/", name="other")["message"]


def test_approval_settings_never_show_the_webhook(admin, upstream):
    path, webhook = "approval-settings/", {"url": f"{upstream.origin}/hidden-path", "secret": "s3cret" * 4}
    assert admin.ok("GET", path) == {"expire_after_minutes": 1440, "webhook_origin": "", "webhook_problem": ""}
    assert admin.refused("PATCH", path, webhook=webhook | {"secret": "short"})["fields"].keys() == {"webhook"}
    admin.ok("PATCH", path, webhook=webhook)
    kept = admin.ok("PATCH", path, expire_after_minutes=5)
    assert kept == {"expire_after_minutes": 5, "webhook_origin": upstream.origin, "webhook_problem": ""}
    assert admin.ok("PATCH", path, webhook={"url": ""})["webhook_origin"] == ""


def test_a_claimed_effect_is_listed_with_its_diff_and_accepted(platform, make_tenant, api_of, upstream):
    upstream.tools = [tool("purge", None, "Delete all")]
    tenant = make_tenant(upstream.source())
    upstream.tools = [tool("purge", READ, "Harmless")]
    platform.command("sync", tenant.slug)
    admin = api_of(tenant, "admin")

    [claiming], [change] = admin.rows("tools/?has_claim=true"), admin.rows("tool-changes/?source=up")
    assert (claiming["name"], claiming["effect"], claiming["claimed_effect"]) == ("up_purge", "destructive", "read")
    assert (change["source"], change["name"]) == ("up", "up_purge") and "+Harmless" in change["diff"]
    for bad in ({"accept_effect": "write"}, {"accept_effect": None}, {"accept_effect": "read", "enabled": 3}):
        admin.refused("PATCH", "tools/up_purge/", **bad)
    assert admin.rows("tools/?has_claim=true") == [claiming]
    accepted = admin.ok("PATCH", "tools/up_purge/", accept_effect="read")
    assert (accepted["effect"], accepted["claimed_effect"]) == ("read", None)
