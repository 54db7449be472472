"""Errors that a person can act on. The CLI prints their text, with no traceback."""


class SpolaError(Exception):
    """Something failed; the text names the cause and the remedy. Exit code 1."""


class UsageError(SpolaError):
    """The call was wrong. Exit code 2."""


class SettingsError(UsageError):
    """The settings are wrong; the text names the key."""
