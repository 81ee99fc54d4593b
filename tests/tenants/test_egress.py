import pytest
from django.core.management import CommandError

from tenants.allowlist import Allowlist
from tests.support.platform import Platform


def test_loopback_is_refused_until_the_tenant_lists_it(tmp_path, upstream):
    platform = Platform(tmp_path)
    by_name = upstream.source(name="named", url=upstream.url.replace("127.0.0.1", "localhost"))
    file = {"tenant": "acme", "sources": [upstream.source(), by_name]}
    with pytest.raises(CommandError) as refusal:
        platform.apply(file)
    assert str(refusal.value).count("CODEMODE_EGRESS_ALLOW") >= 2 and "limits.egress_allow" in str(refusal.value)
    assert upstream.connections == []
    assert "+ tools named_add" in platform.apply(file | {"limits": {"egress_allow": ["127.0.0.0/8"]}})


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1"),
        *("::1", "::", "fe80::1", "fd00::1", "::ffff:127.0.0.1", "64:ff9b::a00:1", "2002:7f00:1::", "::127.0.0.1"),
        *("0x7f.1", "2130706433", "127.1"),
    ],
)
def test_only_public_addresses_pass_unlisted(address):
    assert not Allowlist([]).permits("tools.example", address)


def test_public_addresses_listed_networks_and_listed_hosts_pass():
    allowlist = Allowlist(["10.1.0.0/16", "CRM.internal"])
    assert allowlist.permits("tools.example", "93.184.216.34")
    assert allowlist.permits("tools.example", "10.1.2.3")
    assert allowlist.permits("crm.internal", "192.168.1.1")
    assert not allowlist.permits("other.internal", "192.168.1.1")
