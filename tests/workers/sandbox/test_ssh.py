"""What only a remote machine can do wrong, against a real sshd."""

from pathlib import Path

import pytest

from config.errors import SettingsError
from ports.sandbox import SandboxError
from tests.doubles.sshd import make_key
from tests.workers.sandbox.strays import FREE, HOLD


@pytest.fixture
def kind():
    return "ssh"


@pytest.mark.parametrize("there", ["bubblewrap", "unconfined"])
def test_after_a_dropped_connection_the_outcome_is_unknown_and_the_tree_is_the_same(sandbox, sshd, environments, there):
    environments["ssh"]["sandbox"] = there
    inside = sandbox()
    inside.run(f"echo kept >file; {HOLD}")
    number = inside.start("sleep 600", 600)
    sshd.drop()
    with pytest.raises(SandboxError, match=r"outcome .* is unknown"):
        inside.wait(number)
    assert not inside.alive
    assert sandbox().run(f"{FREE} && cat file").output == "kept\n"


def test_discard_removes_the_remote_tree_even_with_the_connection_gone(sandbox, sshd, folder):
    inside = sandbox()
    inside.run(f"mkdir -p locked/in; chmod 500 locked; {HOLD}")
    there = sshd.workers / "default" / folder.name
    assert (there / "tree/locked/in").is_dir()
    assert not (folder / "tree").exists()
    sshd.drop()
    inside.discard()
    assert not there.exists()


def test_a_host_key_that_is_unknown_or_changed_is_refused(host, sshd, environments, tmp_path):
    environments["ssh"]["known_hosts"] = str(known := tmp_path / "known hosts")
    assert "environments.ssh.known_hosts" in host().problem()
    for content in ("", f"[127.0.0.1]:{sshd.settings['port']} {make_key(tmp_path / 'other')}"):
        known.write_text(content)
        assert "Host key verification failed" in host().problem()
        assert known.read_text() == content
    known.write_text(Path(sshd.settings["known_hosts"]).read_text())
    assert host().problem() is None
    assert list(sshd.workers.glob("default/probe-*")) == []


def test_without_bubblewrap_the_environment_is_still_cleared_and_a_fork_still_confined(sandbox, sshd, environments):
    environments["ssh"]["sandbox"] = "unconfined"
    output = sandbox().run("pwd; env").output
    assert output.startswith(str(sshd.workers))
    assert "far-secret" not in output
    assert sandbox(untrusted=True).run("pwd").output == "/workspace\n"


def test_a_host_cannot_be_taken_for_an_option(host, environments):
    environments["ssh"]["host"] = "-V"
    with pytest.raises(SettingsError, match=r"environments\.ssh\.host"):
        host()
