import pytest
from django_scopes import ScopeError, scope


def test_tenant_data_needs_its_tenant_in_scope(make_tenant):
    from tenants.models import Policy, Tenant
    from tenants.scoping import tenant_scope

    ours, theirs = (Tenant.objects.get(slug=make_tenant().slug) for _ in range(2))
    with pytest.raises(ScopeError):
        Policy.objects.count()
    with pytest.raises(ScopeError), scope(tenant=None):
        Policy.objects.count()
    with tenant_scope(ours.pk):
        assert [policy.tenant for policy in Policy.objects.all()] == [ours]
        assert not theirs.policy_set.exists()
        with pytest.raises(ScopeError):
            Policy.objects.create(tenant=theirs, name="planted")
