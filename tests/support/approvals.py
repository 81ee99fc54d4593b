from tests.support.platform import http


def paused(reply):
    """The execution's id."""
    assert reply.code == "approval_required", reply.texts
    return reply.failure["execution"]


def pending(tenant):
    return tenant.rows("approvals/?status=pending")[::-1]


def decide(tenant, request, verdict, **body):
    address = f"{tenant.platform.url}/api/v1/tenants/{tenant.slug}/approvals/{request['id']}/{verdict}/"
    return http.post(address, json=body or None, headers=tenant.headers)
