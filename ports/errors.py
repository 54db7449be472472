"""The one error that integrations raise, whatever their vendor's library raised."""

from config.errors import SpolaError


class ServiceError(SpolaError):
    """`lasting` means that the same call would fail again. `code` is the service's own name for the error."""

    def __init__(self, message: str, *, lasting: bool = False, retry_after: float = 0, code: str = "") -> None:
        super().__init__(message)
        self.lasting = lasting
        self.retry_after = retry_after
        self.code = code
