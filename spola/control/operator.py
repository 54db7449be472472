"""Whoever runs a command."""

import getpass
import os


def operator() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
