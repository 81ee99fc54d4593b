import json

import pytest
from django.core.management import CommandError

from tests.support.platform import ROOT, http
from tests.support.processes import eventually


def is_let_in(tenant):
    statuses = {
        http.post(tenant.endpoint, json={}, headers=tenant.headers).status_code,
        tenant.get("tools/").status_code,
    }
    return statuses != {401}


def test_run_prints_only_the_result_and_is_audited(platform, make_tenant):
    tenant = make_tenant().with_new_key("--role", "auditor")
    done = platform.shell("run", tenant.slug, ROOT / "examples/sample-batch.js")
    assert json.loads(done.stdout)["sum"] == 353
    assert "kept 4" in done.stderr
    [execution] = tenant.rows("executions/")
    assert (execution["caller"], execution["status"], execution["call_count"]) == ("operator", "succeeded", 3)


def test_run_reports_a_failure_by_its_exit_status(platform, make_tenant):
    done = platform.shell("run", make_tenant().slug, "-", input="\ufeff1;\r\nthrow new Error()")
    assert (done.returncode, done.stdout) == (1, "")
    assert json.loads(done.stderr)["error"]["line"] == 2


def test_a_key_is_stored_hashed_listed_and_revoked(platform, make_tenant):
    tenant = make_tenant().with_new_key("--name", "laptop")
    assert is_let_in(tenant)
    assert tenant.key not in platform.db.text()
    listing = platform.command("key", "list", tenant.slug)
    assert "laptop" in listing and tenant.key not in listing
    platform.command("key", "revoke", tenant.slug, "laptop")
    eventually(lambda: not is_let_in(tenant))
    assert "revoked" in platform.command("key", "list", tenant.slug)


def test_a_key_expires(make_tenant):
    tenant = make_tenant()
    assert is_let_in(tenant.with_new_key("--expires", "1d"))
    brief = tenant.with_new_key("--expires", "0.5s")
    eventually(lambda: not is_let_in(brief))


def test_wrong_names_get_the_near_one(platform, make_tenant):
    slug = make_tenant().slug
    with pytest.raises(CommandError, match=r"no tenant dmeo\. Did you mean demo"):
        platform.command("key", "create", "dmeo")
    with pytest.raises(CommandError, match=r"no policy defualt.*Did you mean default"):
        platform.command("key", "create", slug, "--policy", "defualt")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("CODEMODE_PUBLIC_URL", "codemode.example"),
        ("CODEMODE_EGRESS_ALLOW", "10.0.0.0/99"),
        ("CODEMODE_SECRET_KEY", "short"),
        ("DATABASE_URL", "nonsense"),
    ],
)
def test_a_bad_setting_is_named(own_platform, variable, value):
    done = own_platform.shell("serve", **{variable: value})
    assert done.returncode == 1
    assert done.stderr.startswith(f"codemode: {variable}")


def test_a_port_in_use_is_named(platform):
    done = platform.shell("serve", "--port", platform.port)
    assert done.returncode == 1
    assert f"port {platform.port}" in done.stderr and "Traceback" not in done.stderr
