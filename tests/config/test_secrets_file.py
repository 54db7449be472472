import contextlib
import os
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from config.errors import SettingsError
from config.load import load
from config.process import programs
from config.secrets import secrets_file
from workers.sandbox.host import Host

PEM = "-----BEGIN PRIVATE KEY-----\nQUJD\nREVG\n-----END PRIVATE KEY-----"
WRITTEN = f"""# Slack
export BOT = 'bot-value-$HOME'   # the bot

SIGNING=signing#value # from the app's page
APP_KEY="{PEM}"
ANTHROPIC_API_KEY=from-the-file
DATABASE=postgresql://me:db-password@db/x
"""
SETTINGS = """
[workspaces.acme.slack]
bot_token = "${BOT}"
signing_secret = "${SIGNING}"
[workspaces.acme.github]
app_id = 1
private_key = "${APP_KEY}"
"""


@pytest.mark.parametrize(("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_the_settings_read_the_secrets_beside_them(tmp_path, encoding, end):
    (tmp_path / "team.toml").write_text(SETTINGS)
    (tmp_path / "secrets.env").write_bytes(WRITTEN.replace("\n", end).encode(encoding))
    config = load(tmp_path / "team.toml", tmp_path / "data", {})
    acme = config.settings.workspaces["acme"]
    found = (acme.slack.bot_token, acme.slack.signing_secret, acme.github.private_key)
    assert [secret.get_secret_value() for secret in found] == ["bot-value-$HOME", "signing#value", PEM]
    assert config.model("worker").api_key == "from-the-file"
    assert config.redactor.known("db-password from-the-file") == "[redacted] [redacted]"
    assert tmp_path / "secrets.env" in config.private_paths
    assert "SIGNING" not in os.environ


def test_the_environment_wins_unless_it_is_empty_and_the_loser_is_still_redacted(tmp_path):
    secrets_file.write(tmp_path / "secrets.env", {"ANTHROPIC_API_KEY": "from-the-file"})
    config = load(home=tmp_path, environ={"ANTHROPIC_API_KEY": "from-outside"})
    assert (config.model("worker").api_key, config.redactor("from-the-file")) == ("from-outside", "[redacted]")
    assert load(home=tmp_path, environ={"ANTHROPIC_API_KEY": ""}).model("worker").api_key == "from-the-file"


@pytest.mark.parametrize(
    ("content", "named"),
    [
        (b"A=1\n\n\nB: hush-hush\n", "line 4: this is not NAME=value"),
        (b"A=1\nhush-hush\n", "line 2: this is not NAME=value"),
        (b"A='hush-hush\n", "line 1: this is not NAME=value"),
        (b"KEY=-----BEGIN PRIVATE KEY-----\nhush+hush=\n", "line 2: .* several lines in quotes"),
        ("A=“hush-hush”".encode(), "line 1: the value of A begins with a curly quote"),
        (b"A=1\nB=hush-hush\xe9", "line 2: this is not UTF-8"),
        (b"A=" + b"hush" * 70_000, "larger than 256 KB"),
    ],
    ids=range(7),
)
def test_a_wrong_line_is_named_and_never_shown(tmp_path, content, named):
    (tmp_path / "secrets.env").write_bytes(content)
    with pytest.raises(SettingsError, match=f"secrets.env.*{named}") as refusal:
        load(home=tmp_path, environ={})
    assert "hush" not in str(refusal.value)


def test_a_sandbox_that_mounts_the_settings_folder_reads_no_secret(tmp_path):
    (etc := tmp_path / "etc").mkdir()
    (etc / "spola.toml").write_text(f'[workers]\nmounts = ["{etc}"]')
    for name, content in [("secrets.env", "A=hush"), ("notes.txt", "plain")]:
        (etc / name).write_text(content)
    host = Host(load(etc / "spola.toml", tmp_path / "data", {}), programs.bubblewrap())
    with contextlib.closing(host.open(tmp_path / "wrk_a", "default", None, threading.Event())) as inside:
        seen = inside.run(f"cat {etc}/*; env").output
    assert ("plain" in seen, "hush" in seen) == (True, False)


def test_writing_keeps_the_other_lines_and_shuts_out_other_users(tmp_path):
    file = tmp_path / "secrets.env"
    file.write_text("# Mine\nA=old\nB=kept")
    file.chmod(0o644)
    assert "chmod 600" in load(home=tmp_path, environ={}).warnings[0]
    secrets_file.write(file, {"A": "new"})
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("# Mine\nB=kept\nA='new'\n", 0o600)
    assert load(home=tmp_path, environ={}).warnings == ()
    assert os.listdir(tmp_path) == ["secrets.env"]


@settings(max_examples=30)
@given(st.dictionaries(st.sampled_from(["A", "export", "b_2"]), st.text("a \n'\"\\#$={}é“")))
def test_what_is_written_is_read_back(tmp_path_factory, values):
    file = tmp_path_factory.mktemp("secrets") / "secrets.env"
    secrets_file.write(file, values)
    assert secrets_file.read(file) == values


@pytest.mark.parametrize("written", ["${SECRET:-fallback}", "${MY-SECRET}"])
def test_c1_a_misspelt_variable_never_becomes_the_secret(tmp_path, written):
    (tmp_path / "spola.toml").write_text(f'[workspaces.acme.slack]\nbot_token = "xoxb-1"\nsigning_secret = "{written}"')
    with pytest.raises(SettingsError, match=r"signing_secret.*looks like a variable"):
        load(home=tmp_path, environ={})


def test_a_dangling_link_is_not_taken_for_no_settings(tmp_path):
    (tmp_path / "spola.toml").symlink_to(tmp_path / "gone.toml")
    with pytest.raises(SettingsError, match=r"gone\.toml"):
        load(home=tmp_path, environ={})


def test_a_password_in_a_services_address_is_redacted(tmp_path):
    url = "http://bob:hunter22@127.0.0.1:1/v1"
    (tmp_path / "spola.toml").write_text(f'[models.default]\napi = "openai-chat"\nname = "m"\nbase_url = "{url}"')
    assert "hunter22" not in load(home=tmp_path, environ={}).redactor(url)
