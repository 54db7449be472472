"""Two real projects from the registries, and the commands that a model would try on each."""

import subprocess
import sys
import tarfile
from dataclasses import dataclass

from tests.repos import git

_REFUSED = r"may not reach 127\.0\.0\.1:{port}\. An admin can add it to workspaces\..*allow_hosts"


@dataclass(frozen=True)
class Step:
    command: str
    expected: str = r"\[exit code 0\]"  # A pattern for what the model is shown.


@dataclass(frozen=True)
class Project:
    name: str
    download: tuple
    edited: str  # The one file that the Worker changes.
    first_run: tuple
    second_run: tuple  # After the Worker has waited, in a new sandbox, with nothing installed again.
    prepare: tuple = ()

    def repository(self, folder):
        """It has no .gitignore, which is the harder case."""
        folder.mkdir()
        subprocess.run(self.download, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        (archive,) = folder.iterdir()
        with tarfile.open(archive) as packed:
            subprocess.run(["tar", "--no-same-owner", "-xf", archive], cwd=folder, check=True)
            tree = folder / packed.getnames()[0].split("/")[0]
        if self.prepare:
            subprocess.run(self.prepare, cwd=tree, check=True, stdout=subprocess.DEVNULL)
        git(tree, "init", "-q", "--initial-branch=main")
        git(tree, "add", "-A")
        git(tree, "commit", "-qm", f"Import {self.name}")
        return tree


_PASSED = r"\d+ passed(?s:.*)\[exit code 0\]"
_TESTS = "-q tests/test_async.py tests/test_filters.py"
_TAP = r"# ok(?s:.*)\[exit code 0\]"

PROJECTS = (
    Project(
        "Jinja2 3.1.6",
        (sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary", "jinja2", "jinja2==3.1.6"),
        "README.md",
        (
            Step("python --version && python3 --version && pip --version && command -v python"),
            Step("pip install -e . pytest trio"),
            Step(f"pytest {_TESTS}", _PASSED),
            Step("python -m venv .venv && .venv/bin/pip install -e . pytest trio"),
            Step(f"source .venv/bin/activate && python -m pytest {_TESTS}", _PASSED),
            Step("python3 -m venv venv && venv/bin/pip install pytest-cov . && venv/bin/pytest tests/test_filters.py --cov", _PASSED),
            Step("command -v uv || pip install uv"),
            Step("uv venv env && uv pip install --python env -e . pytest trio"),
            Step(f"uv run --no-project --python env pytest {_TESTS}", _PASSED),
            Step("no_proxy= NO_PROXY= pip install --retries 0 http://127.0.0.1:{port}/private.tar.gz", _REFUSED),
            Step("sudo apt-get install -y libxml2-dev", "no root"),
        ),
        (Step(f"pytest {_TESTS}", _PASSED), Step(f".venv/bin/pytest {_TESTS}", _PASSED)),
    ),
    Project(
        "fastq 1.17.1",
        ("npm", "pack", "--silent", "fastq@1.17.1"),
        "README.md",
        (
            Step("node --version && npm --version && command -v node"),
            Step("npm install"),
            Step("npm ci"),
            Step("npm test", _TAP),
            Step("npx tape test/test.js", _TAP),
            Step("npx --yes semver@7 1.2.3"),
            Step("npm install -g pnpm@9 && pnpm --version"),
            Step("no_proxy= NO_PROXY= npm install --fetch-retries 0 http://127.0.0.1:{port}/private.tgz", _REFUSED),
        ),
        (Step("npm test", _TAP), Step("pnpm --version")),
        prepare=("npm", "install", "--silent", "--package-lock-only", "--ignore-scripts"),
    ),
)  # fmt: skip
