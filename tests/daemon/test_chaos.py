"""The chaos run in short, with a scripted model, and proof that its audit can fail."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from bench import chaos_script as script
from bench.chaos_audit import audit_requests
from tests.doubles.slack import BOT, BOT_ID
from tests.world import World


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="it finds stray processes as a subreaper, which only Linux has")
@pytest.mark.timeout(600)
def test_every_request_ends_once_through_every_kind_of_fault():
    size = ["--events=30", "--requests=6", "--faults=20", "--pace=0.3"]
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-m", "bench.chaos", *size], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    # A Worker that five faults kill at the same step is rightly given up, but that is the exception.
    assert int(re.search(r"6 requests: (\d) successes", done.stdout)[1]) >= 4, done.stdout


@pytest.mark.parametrize(
    ("posts", "pulls", "violations"),
    [
        (["On it.", "I could not finish"], 0, []),
        (["On it.", "This is delayed: the model is down"], 0, ["has 0 outcomes"]),
        (["I could not finish", "Here it is. I gave up"], 0, ["has 2 outcomes"]),
        (["On it.", "On it.", "I could not finish"], 0, ["has a doubled post"]),
        (["I could not finish"], 2, ["has 2 pull requests"]),
        ([script.success(0)], 0, ["claims what it lacks"]),
    ],
)
def test_the_audit_finds_what_is_lost_doubled_or_only_claimed(tmp_path, posts, pulls, violations):
    world = World(tmp_path)
    thread = world.slack.write("a request")
    for post in posts:
        world.slack.write(post, BOT, thread=thread, bot_id=BOT_ID)
    for number in range(pulls):
        world.github.add_item("spola-ci", title=script.title(0), head=f"spola/{number}")
    found = audit_requests(world, {0: thread}).violations
    world.close()
    assert [violation.removeprefix("task 0 ").partition(":")[0] for violation in found] == violations
