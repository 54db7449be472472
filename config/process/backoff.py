"""The delay before the next try, for every retry that is scheduled rather than made at once."""

_LARGEST_POWER = 30  # After days of failures, a larger one would overflow.


def retry_delay(
    failures: int, *, first: float = 1, factor: float = 2, longest: float = 60, at_least: float = 0
) -> float:
    """Seconds to wait after that many failures in a row: `first`, then `factor` times as long, up to `longest`.

    `at_least` is the wait that the other side asked for, as with Retry-After. It may exceed `longest`.
    """
    power = min(max(failures - 1, 0), _LARGEST_POWER)
    return max(min(first * factor**power, longest), at_least)
