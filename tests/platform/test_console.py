import httpx2
import pytest

from tests.support.platform import eventually

POLICY = {"engine": "native", "memory_limit_mb": 128, "timeout_ms": 15000, "max_tool_calls": 50}


class Browser(httpx2.Client):
    def submit(self, path, **fields):
        self.get(path)
        return self.post(path, data={"csrfmiddlewaretoken": self.cookies["csrftoken"], **fields})


@pytest.fixture
def operator(platform):
    with Browser(base_url=f"{platform.url}/console/", trust_env=False) as browser:
        assert browser.submit("login/", username="admin", password=platform.password).status_code == 302
        yield browser


def policy_page(slug):
    from tenants.models import Policy
    from tenants.scoping import every_tenant

    with every_tenant():
        return f"tenants/policy/{Policy.objects.get(tenant__slug=slug).pk}/change/"


@pytest.mark.parametrize("model", ["tenants/tenant", "tenants/policy", "tenants/member", "auth/user"])
def test_pages_open_for_the_operator_alone(platform, operator, model):
    for page in (f"{model}/", f"{model}/add/"):
        assert operator.get(page).status_code == 200
        assert httpx2.get(f"{platform.url}/console/{page}", trust_env=False).status_code == 302


def test_a_tenant_made_in_the_console_can_be_given_a_key(platform, operator, slug):
    form = {"slug": slug, "worker_pool_size": 1, "max_concurrent_executions": 2, "egress_allow": ""}
    assert operator.submit("tenants/tenant/add/", **form).status_code == 302
    assert platform.command("key", "create", slug).startswith("cm_")


def test_a_policy_changed_in_the_console_takes_effect(operator, make_tenant):
    tenant = make_tenant()
    script = "return await callTool('data_aggregate_sum', {values: [1]}).then(() => 'ran', (e) => e.code)"
    assert tenant.execute(script).text == "ran"
    page = policy_page(tenant.slug)
    assert "Unknown value" in operator.submit(page, **POLICY, rules='[{"tools": "*", "action": "no"}]').text
    assert operator.submit(page, **POLICY, rules='[{"tools": "data_*", "action": "deny"}]').status_code == 302
    eventually(lambda: tenant.execute(script).text == "denied")


def test_a_deleted_tenant_is_no_longer_served(operator, make_tenant):
    from tenants.models import Tenant

    tenant = make_tenant()
    tenant.execute("await callTool('data_aggregate_sum', {values: [1]})")
    page = f"tenants/tenant/{Tenant.objects.get(slug=tenant.slug).pk}/delete/"
    assert operator.submit(page, post="yes").status_code == 302
    eventually(lambda: operator.post(tenant.endpoint, json={}, headers=tenant.headers).status_code == 401)
