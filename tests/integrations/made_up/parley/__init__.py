"""Parley: a made-up chat."""

from ports.vendors import Vendor

VENDOR = Vendor(
    name="parley",
    label="Parley",
    table="parley",
    kinds=("message",),
    is_chat=True,
    proves_author=True,
    user_pattern=r"[a-z]+",
    user_example="a Parley name",
    token_pattern=r"prl_\w{16,}",
)
