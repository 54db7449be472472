"""The shop's git repository: the bare one that Spola clones, and the checkout where the people of the stories commit."""

import re
import tempfile
import threading
from contextlib import closing
from pathlib import Path

from store.git import git
from workers.sandbox.host import Host

NAME, MAIN = "acme/shop", "main"
WORKSPACE = "default"
TESTS = "python3 -m unittest"


class Repository:
    def __init__(self, folder: Path, host: Host) -> None:
        self._folder, self._host = folder, host
        self.bare, self._checkout = folder / "shop.git", folder / "shop"
        git(folder, "init", "--quiet", f"--initial-branch={MAIN}", "--template=", "--bare", self.bare)
        git(folder, "init", "--quiet", f"--initial-branch={MAIN}", "--template=", self._checkout)
        files = {template.stem: template.read_text() for template in (Path(__file__).parent / "shop").glob("*.txt")}
        self._commit(MAIN, "dev", "Open the shop", files)

    def heads(self) -> dict[str, str]:
        listed = git(self.bare, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(line.split() for line in listed.splitlines())

    def line_of(self, branch: str, path: str, text: str) -> int:
        """The first line that holds `text`, or else the first of all."""
        lines = git(self.bare, "cat-file", "blob", f"{branch}:{path}").splitlines()
        return next((number for number, line in enumerate(lines, 1) if text in line), 1)

    def diff(self, branch: str) -> str:
        diff = git(self.bare, "diff", "--no-color", "--no-ext-diff", "--unified=1", f"{MAIN}...{branch}")
        return re.sub(r"(?m)^(diff --git|index |new file).*\n?", "", diff)

    def push(self, branch: str, author: str, message: str, files: dict[str, str]) -> str:
        """Returns the new commit."""
        self._check_out(branch)
        return self._commit(branch, author, message, files)

    def merge(self, branch: str) -> None:
        self._check_out(MAIN)
        self._git("fetch", "--quiet", self.bare, branch)
        self._git("merge", "--quiet", "--ff", "--no-edit", "--no-verify-signatures", "FETCH_HEAD")
        self._git("push", "--quiet", self.bare, f"HEAD:refs/heads/{MAIN}")

    def run(self, revision: str, command: str) -> tuple[bool, str]:
        """On a fresh copy in a sandbox, so that the result does not depend on what a Worker reports."""
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            git(self.bare, "archive", "-o", archive := Path(folder, "copy.tar"), revision)
            with closing(self._host.open(Path(folder, "check"), WORKSPACE, None, threading.Event())) as sandbox:
                sandbox.write("copy.tar", archive)
                done = sandbox.run(f"tar xf copy.tar && {command}", timeout=60)
        return done.exit == 0, done.output.strip()

    def _check_out(self, branch: str) -> None:
        self._git("fetch", "--quiet", self.bare, branch)
        self._git("checkout", "--quiet", "--detach", "FETCH_HEAD")

    def _commit(self, branch: str, author: str, message: str, files: dict[str, str]) -> str:
        for name, content in files.items():
            (self._checkout / name).unlink(missing_ok=True)  # A Worker may have left a link there.
            (self._checkout / name).write_text(content)
        self._git("add", "--force", *files)
        self._git("commit", "--quiet", f"--author={author} <{author}@localhost>", "-m", message)
        self._git("push", "--quiet", self.bare, f"HEAD:refs/heads/{branch}")
        return self._git("rev-parse", "HEAD")

    def _git(self, *arguments: str | Path) -> str:
        plain = {"core.hooksPath": "/dev/null", "commit.gpgSign": "false", "push.gpgSign": "false"}
        return git(self._checkout, *arguments, config=plain)
