"""The errors that integrations raise, whatever their vendor's library raised."""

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
