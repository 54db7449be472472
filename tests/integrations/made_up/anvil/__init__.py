"""Anvil: a made-up forge, which calls a pull request a change."""

from ports.vendors import Vendor

VENDOR = Vendor(
    name="anvil", label="Anvil", table="anvil", is_forge=True, pull_path=r"/changes/\d+", ci_paths=(".anvil",)
)
