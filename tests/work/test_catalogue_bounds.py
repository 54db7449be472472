"""A catalogue whose server, a double on loopback, sends too much or never ends."""

import contextlib

import psutil
import pytest

from store.git import GitError, git
from tests.doubles.flood import Flood
from tests.world import until
from work import catalogue
from work.catalogue import Address


@pytest.fixture
def flood(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with contextlib.closing(Flood()) as server:
        yield server


def test_d4_an_endless_answer_is_cut_off(flood):
    with (
        pytest.raises(GitError, match="larger than the limit of 256 MB"),
        catalogue.opened(Address(f"{flood.url}/large")),
    ):
        pass


def test_d4_nothing_goes_on_reading_after_the_deadline(flood, tmp_path):
    with pytest.raises(GitError, match="timed out"):
        git(tmp_path, "ls-remote", f"{flood.url}/drip", timeout=0.5)
    until(lambda: not any(flood.url in " ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"])), 10)
