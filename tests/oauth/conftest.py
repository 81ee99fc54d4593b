import pytest

from tests.support.console import member_session
from tests.support.oauth import Flow


@pytest.fixture
def flow(make_tenant):
    tenant = make_tenant()
    return Flow(tenant, member_session(tenant, "agent"))
