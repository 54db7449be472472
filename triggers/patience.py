"""How long a Trigger waits for a lookup that would help, but that it can do without."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from ports.errors import ServiceError
from ports.events import Trigger

log = structlog.get_logger()

RETRIES = 2


@contextmanager
def helpful_to(trigger: Trigger) -> Iterator[None]:
    """A rate limit is waited out, since it has a known end. Any other fault is retried twice, and then passed over."""
    try:
        yield
    except ServiceError as error:
        if error.retry_after or (not error.permanent and trigger.attempts < RETRIES):
            raise
        log.warning("a lookup was passed over", trigger=trigger.id, error=error)
