"""An hour of polling, on a clock of the test's own, against GitHub's two rate limits."""

from collections import Counter

import pytest

from integrations.github.api import Answer
from integrations.github.pace import Pace


class Hour:
    def __init__(self, left=5000):
        self.now, self.left, self.requests = 0.0, left, []
        self.pace = Pace(lambda: self.now, self.sleep)

    def sleep(self, seconds):
        self.now += seconds

    def poll(self, changed_every):
        """As fast as the pace allows. One request in `changed_every` finds news; the others get a 304."""
        while self.now < 3590:
            self.pace.run(lambda: self.answer(len(self.requests) % changed_every == 0))

    def answer(self, changed):
        self.requests.append(self.now)
        self.now, self.left = self.now + 0.01, self.left - changed
        headers = {"x-ratelimit-limit": "5000", "x-ratelimit-remaining": str(self.left), "x-ratelimit-reset": "3600"}
        return Answer([] if changed else None, headers)


@pytest.mark.parametrize("changed_every", [1, 3, 1000])
def test_v5_polls_stay_within_both_limits_and_go_on_all_hour(changed_every):
    hour = Hour()
    hour.poll(changed_every)
    by_minute = Counter(int(at // 60) for at in hour.requests)
    assert max(by_minute.values()) <= 500 and hour.left >= 1499
    assert min(by_minute[minute] for minute in range(59)) >= (390 if changed_every == 1000 else 35)


def test_v5_polls_spare_a_limit_that_others_have_drawn_on_and_still_look():
    busy, idle = Hour(left=900), Hour(left=900)
    busy.poll(1)
    idle.poll(10**6)
    assert busy.left >= 775 and len(idle.requests) > 10_000
