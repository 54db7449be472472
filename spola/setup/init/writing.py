"""The answers as a settings file and its secrets.env."""

import contextlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path

import jinja2

from config.errors import SpolaError
from config.load import load
from config.process.paths import write_whole
from config.secrets import secrets_file
from config.settings import Budget, Server
from ports.setup import Step
from spola.setup.init import model
from spola.setup.init.interview import is_secret
from store.git import attempt


def secrets_in(answers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in answers.items() if is_secret(name) and value}


def render(answers: Mapping[str, str], steps: Iterable[Step]) -> str:
    templates = jinja2.Environment(trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined)
    templates.filters["toml"] = _toml
    secrets = secrets_in(answers)
    files = [Path(__file__).with_name("settings.toml.jinja"), *(step.TEMPLATE for step in steps)]
    return templates.from_string("".join(file.read_text() for file in files)).render(
        answers=answers,
        secrets=list(secrets),
        model_key=next((name for name in model.KEYS if name in secrets), None),
        rules=[rule for rule in answers.get("--rule", "").split("\n") if rule.strip()],
        port=answers.get("--port") or Server().port,
        budget=Budget(),
    )


def _toml(text: str) -> str:
    """A string that the loader reads back as it is, `${NAME}` included."""
    literal = re.sub(rf"\$\{{ *{secrets_file.VARIABLE} *\}}", r"$\g<0>", text.encode(errors="replace").decode())
    return json.dumps(literal, ensure_ascii=False).replace("\x7f", "\\u007f")


def require_writable(file: Path) -> None:
    folder = next(path for path in file.parents if os.path.exists(path))
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise SpolaError(f"cannot write in {folder}: {error.strerror}; name another file with --config") from None


def write(file: Path, home: Path, answers: Mapping[str, str], steps: Iterable[Step]) -> Path | None:
    """Returns the folder that keeps what was replaced, if anything was. Only settings that load are written."""
    text, secrets, secrets_path = render(answers, steps), secrets_in(answers), file.with_name(secrets_file.NAME)
    with tempfile.TemporaryDirectory() as scratch:
        write_whole(trial := Path(scratch, file.name), text, 0o600)
        load(trial, home, secrets)
    saved = secrets_file.read(secrets_path)
    replaces = file.exists() or any(saved.get(name, value) != value for name, value in secrets.items())
    copies = _keep_copies(home, file, secrets_path) if replaces else None
    if secrets:
        secrets_file.write(secrets_path, secrets)
        _keep_out_of_git(secrets_path)
    write_whole(file, text, 0o644)
    return copies


def _keep_out_of_git(file: Path) -> None:
    folder = file.parent
    if attempt(folder, "rev-parse", "--show-toplevel") and attempt(folder, "check-ignore", file.name) is None:
        with contextlib.suppress(OSError), (folder / ".gitignore").open("a") as ignored:
            ignored.write(("\n" if ignored.tell() else "") + f"/{file.name}\n")


def _keep_copies(home: Path, *files: Path) -> Path:
    """In the data folder, which no sandbox sees."""
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder = Path(tempfile.mkdtemp(prefix=f"replaced-{datetime.now(UTC):%Y%m%d}-", dir=home))
        for file in filter(Path.exists, files):
            shutil.copy2(file, folder)
    except OSError as error:
        raise SpolaError(f"cannot keep a copy of the old settings in {home}: {error.strerror}") from None
    return folder
