"""Which addresses a source may connect to."""

import re
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

_HOST_NAME = re.compile(r"([a-z0-9_-]+\.)*[a-z][a-z0-9_-]*")
_NAT64 = IPv6Network("64:ff9b::/96")


class Allowlist:
    """Public addresses, and the networks and host names that an operator has listed."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._hosts: set[str] = set()
        self._networks: list[IPv4Network | IPv6Network] = []
        for entry in entries:
            if _HOST_NAME.fullmatch(entry.lower()):
                self._hosts.add(entry.lower())
                continue
            try:
                self._networks.append(ip_network(entry, strict=False))
            except ValueError:
                raise ValueError(f"{entry!r} is neither a network, such as 10.0.0.0/8, nor a host name") from None

    def permits(self, host: str, resolved: str) -> bool:
        if host.lower().rstrip(".") in self._hosts:
            return True
        try:
            address = _destination(ip_address(resolved))
        except ValueError:
            return False  # a form such as 0x7f.1, which the system might still read as an address
        return _is_public(address) or any(address in network for network in self._networks)


def _destination(address: IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """The IPv4 address that an IPv6 address stands for, if any."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    return address.is_global and not (address.is_multicast or address.is_reserved or site_local)
