"""Why a source refuses what it was sent."""

from config.errors import SpolaError


class BadSignature(SpolaError):
    pass


class BadPayload(SpolaError):
    pass
