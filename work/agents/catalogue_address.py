"""Where a catalogue is. Only the forms here reach git, so that no address can pass for an option or a command."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from config.errors import UsageError
from config.values import is_loopback

_HOST = r"(?P<host>[a-z0-9][\w.-]*|\[[0-9a-f:]+\])"
_WEB = re.compile(rf"(?P<scheme>https?)://(?P<login>[^/\s]*@)?(?P<rest>{_HOST}(?::\d+)?(?:/\S*)?)", re.IGNORECASE)
_SSH = re.compile(rf"ssh://(?:\w[\w.-]*@)?{_HOST}(?::\d+)?/(?!-)\S+", re.IGNORECASE)
_SCP = re.compile(rf"(?:\w[\w.-]*@)?{_HOST}:(?![-:]|//)\S+", re.IGNORECASE)
_LOGIN = re.compile(r"(?<=//)[^/\s]*@")
_FORMS = "write https://HOST/PATH, ssh://HOST/PATH, USER@HOST:PATH or the path of a repository"


@dataclass(frozen=True)
class Address:
    location: str  # Without a password, so it can be shown and stored.
    login: str = field(default="", repr=False)  # `USER:PASSWORD@`, of a web address.

    @property
    def path(self) -> Path | None:
        return Path(self.location) if self.location.startswith("/") else None

    @property
    def config(self) -> dict[str, str]:
        """Settings that make git add the login itself, so that it shows in no process list."""
        if not self.login:
            return {}
        signed_in = self.location.replace("://", f"://{self.login}", 1)
        # A credential helper of the user's would be handed the password, to keep.
        unkept = {"credential.helper": ""} if ":" in self.login else {}
        return {f"url.{signed_in}.insteadOf": self.location, **unkept}


def parse(given: str, beside: Path) -> Address:
    """A relative path starts at `beside`."""
    text = given.strip()
    wrong = f"{_LOGIN.sub('', text)[:200]!r} is not the address of a catalogue"
    if not text or text.startswith("-") or not text.isprintable():
        raise UsageError(f"{wrong}; {_FORMS}")
    if web := _WEB.fullmatch(text):
        if web["scheme"].lower() == "http" and not is_loopback(web["host"].strip("[]").lower()):
            raise UsageError(f"{wrong}: over plain http anyone on the way could change an agent; use https://")
        return Address(f"{web['scheme'].lower()}://{web['rest']}", web["login"] or "")
    if _SSH.fullmatch(text) or _SCP.fullmatch(text):
        return Address(text)
    if text.lower().startswith("file:///"):
        text = unquote(text[len("file://") :])
    if ":" in text.partition("/")[0]:
        raise UsageError(f"{wrong}; {_FORMS}")
    return Address(str(local_path(text, beside)))


def local_path(text: str, beside: Path) -> Path:
    try:
        return (beside / Path(text).expanduser()).resolve()
    except (OSError, RuntimeError, ValueError) as error:
        raise UsageError(f"{text[:200]!r} is not a usable path: {error}") from None
