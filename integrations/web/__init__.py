"""Reading the public web."""

from ports.vendors import Vendor

VENDOR = Vendor(name="web")
