"""Repositories on this machine."""

from ports.vendors import Vendor

VENDOR = Vendor(name="local")
