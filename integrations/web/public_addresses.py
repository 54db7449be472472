"""Which IP addresses belong to the public internet."""

from ipaddress import IPv4Address, IPv6Address, ip_network

IpAddress = IPv4Address | IPv6Address

# All public IPv6 is here. Mapped, NAT64, local and multicast addresses are not.
_GLOBAL_UNICAST = ip_network("2000::/3")
# What some versions of Python call global.
_SPECIAL = (
    ip_network("192.0.0.0/24"),  # Protocol assignments.
    ip_network("192.88.99.0/24"),  # 6to4 relays.
    ip_network("168.63.129.16/32"),  # Azure's way from a machine to its host.
    ip_network("2001::/23"),  # Protocol assignments, and Teredo, which carries an IPv4 address.
    ip_network("2002::/16"),  # 6to4, which does too.
    ip_network("3fff::/20"),  # Documentation.
)


def is_public(address: IpAddress) -> bool:
    if isinstance(address, IPv6Address) and (address not in _GLOBAL_UNICAST or address.scope_id):
        return False
    special = address.is_multicast or address.is_reserved or any(address in network for network in _SPECIAL)
    return address.is_global and not special
