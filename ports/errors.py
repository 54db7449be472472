"""The errors that integrations raise, whatever their vendor's library raised."""

from collections.abc import Iterator
from contextlib import contextmanager

from config.errors import SpolaError


class ServiceError(SpolaError):
    """`permanent` means that the same call would fail again. `code` is the service's own name for the error."""

    def __init__(self, message: str, *, permanent: bool = False, retry_after: float = 0, code: str = "") -> None:
        super().__init__(message)
        self.permanent = permanent
        self.retry_after = retry_after
        self.code = code


class BadSignature(SpolaError):
    """A delivery is not proved to come from its service."""


class BadPayload(SpolaError):
    """A delivery or a file cannot be read."""


@contextmanager
def suppress_permanent() -> Iterator[None]:
    """Goes on after a service's refusal. An outage is still raised, so that the work is tried again."""
    try:
        yield
    except ServiceError as error:
        if not error.permanent:
            raise
