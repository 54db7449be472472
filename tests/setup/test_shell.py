"""The reference, completion and progress."""

import os
import subprocess
import sys
from pathlib import Path

from config.process.progress import progress
from tests import command_reference
from tests.world import SPOLA, clean_environ, until


def test_the_reference_has_every_command_and_option():
    assert command_reference.PAGE.read_text() == command_reference.page(), "run: python -m tests.command_reference"


def test_bash_completes_with_the_script_that_is_installed(tmp_path):
    script = """spola --install-completion >/dev/null; source ~/.bashrc
        try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _spola_completion spola; echo "${COMPREPLY[*]}"; }
        try spola workers su; try spola init --mode ''"""
    env = clean_environ(HOME=str(tmp_path), PATH=f"{Path(SPOLA).parent}:{os.environ['PATH']}")
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["suspend", "shadow mention proactive"], done.stderr


def test_progress_shows_on_a_terminal_and_is_erased(monkeypatch, capsys):
    with progress("Copying") as tell:
        tell("to a pipe")
    assert capsys.readouterr() == ("", "")

    ours, theirs = os.openpty()
    os.set_blocking(ours, False)
    with open(ours, "rb", buffering=0) as screen, open(theirs, "w") as terminal:
        monkeypatch.setattr(sys, "stderr", terminal)
        monkeypatch.setenv("TERM", "xterm")
        shown = bytearray()

        def read():
            shown.extend(screen.read() or b"")
            return shown

        with progress("Copying") as tell:
            tell("3 of 40\x1b")
            until(lambda: b"Copying: 3 of 40" in read())
        until(lambda: read().endswith(b"3 of 40\r\x1b[K"))
    assert capsys.readouterr().out == ""
