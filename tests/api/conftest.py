import httpx2
import pytest


class Api(httpx2.Client):
    def __init__(self, address, key):
        super().__init__(base_url=address, headers={"Authorization": f"Bearer {key}"}, trust_env=False, timeout=30)

    def ok(self, method, path, status=200, **body):
        response = self.request(method, path, json=body or None)
        assert response.status_code == status, response.text
        return response.json() if response.content else None

    def refused(self, method, path, status=400, **body):
        return self.ok(method, path, status, **body)["error"]

    def rows(self, path):
        return self.ok("GET", path)["results"]


@pytest.fixture(scope="session")
def operator(platform):
    """Its paths start below /api/v1/tenants/."""
    with Api(f"{platform.url}/api/v1/tenants/", platform.command("key", "create", "--operator").strip()) as api:
        yield api


@pytest.fixture
def api_of():
    """Its paths start below the tenant. With a role, it has a new key."""

    def connect(tenant, role=None):
        key = tenant.with_new_key("--role", role).key if role else tenant.key
        return Api(f"{tenant.platform.url}/api/v1/tenants/{tenant.slug}/", key)

    return connect


@pytest.fixture
def tenant(make_tenant):
    return make_tenant()


@pytest.fixture
def admin(api_of, tenant):
    return api_of(tenant, "admin")
