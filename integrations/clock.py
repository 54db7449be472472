"""This machine's clock against another's."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime

from ports.setup import Finding, failed, ok, warning

# A GitHub App's signature is dated a minute back, and Slack's are refused at five minutes.
_NOTICED_SECONDS, _HARMFUL_SECONDS = 10, 60
_REMEDY = "Keep the clocks in time, for example with `sudo timedatectl set-ntp true`. Signatures and schedules need it."


def compare(whose: str, theirs: float, asked: float) -> Finding:
    """Their clock read `theirs` at some moment between `asked` and now, so a slow answer does not count as drift."""
    ahead, behind = asked - theirs, theirs - time.time()
    off = max(ahead, behind, 0)
    detail = f"this machine is {off:,.0f} s {'ahead of' if ahead > 0 else 'behind'} it"
    if off < _NOTICED_SECONDS:
        finding = ok("clock", f"within {_NOTICED_SECONDS} s of this machine")
    else:
        finding = (warning if off < _HARMFUL_SECONDS else failed)("clock", detail, _REMEDY)
    return replace(finding, subject=whose)


def compare_header(whose: str, date: str | None, asked: float) -> Iterator[Finding]:
    """Nothing, where the answer had no date that can be read."""
    with suppress(ValueError):
        yield compare(whose, parsedate_to_datetime(date or "").timestamp(), asked)
