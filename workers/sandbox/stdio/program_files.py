"""Which of this machine's files a program needs in order to start in a sandbox.

An installation comes whole: a virtual environment, a `node_modules`, an interpreter's libraries. A script's folder may
be a home folder or Spola's own, so of that only the code comes.
"""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

SCRIPTS = (".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".sh", ".jar")
_OF_A_PROJECT = ("package.json", "tsconfig.json", "node_modules", "pyproject.toml", "uv.lock")
_OF_AN_INTERPRETER = ("bin", "lib", "lib64", "libexec", "ssl", "conf")
_SIGNS_OF_AN_INTERPRETER = ("lib/python3*/os.py", "bin/node", "lib/ruby", "lib/modules", "conda-meta")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/alternatives")
_MOST_NEIGHBOURS = 200
_MOST_LINKS = 20


def is_system(path: Path) -> bool:
    """Every sandbox has it already."""
    return any(map(path.is_relative_to, _SYSTEM))


def real_path(program: Path) -> Path:
    """A link is followed, except in a virtual environment, whose Python must be started by the name it has there."""
    for step in _steps(program):
        if _is_venv(prefix := step.parent.resolve().parent):
            return prefix / step.parent.name / step.name
    return program.resolve()


def interpreter_of(script: Path, search_path: str) -> Path | None:
    with contextlib.suppress(OSError), script.open("rb") as file:
        if (line := file.readline(1000)).startswith(b"#!"):
            words = [word for word in os.fsdecode(line[2:]).split() if not word.startswith("-")]
            found = (
                shutil.which(words[words[0].endswith("/env") and len(words) > 1], path=search_path) if words else None
            )
            return Path(found) if found else None
    return None


def needed_by(program: Path) -> Iterator[Path]:
    for step in _steps(program):
        prefix = step.parent.parent
        if is_system(step):
            continue
        if _is_venv(prefix):
            yield from of_venv(prefix)
        elif "node_modules" in step.parts:
            yield Path(*step.parts[: step.parts.index("node_modules") + 1])
        elif parts := _installation_of(step):
            yield from parts
        else:
            yield step
            if step.suffix in SCRIPTS and not step.is_symlink():
                yield from _code_around(step)


def _installation_of(program: Path) -> list[Path]:
    """Empty unless it is an interpreter, or was installed with one."""
    prefix = program.parent.parent
    if program.parent.name == "bin" and any(any(prefix.glob(sign)) for sign in _SIGNS_OF_AN_INTERPRETER):
        return [prefix / part for part in _OF_AN_INTERPRETER]
    return []


def of_venv(venv: Path) -> Iterator[Path]:
    """With the Python that it was made from, and the code that is installed as editable."""
    if not _is_venv(venv):
        return
    yield venv
    outside = (step for step in _steps(venv / "bin/python") if not _is_venv(step.parent.parent))
    base = next(outside, None)
    if base is None:  # It was made with --copies.
        lines = (line.partition("=") for line in (venv / "pyvenv.cfg").read_text(errors="replace").splitlines())
        base = next((Path(value.strip(), "python3") for key, _, value in lines if key.strip() == "home"), None)
    for step in _steps(base) if base else ():
        if not is_system(step) and (parts := _installation_of(step) or _installation_of(step.resolve())):
            yield from (step, *parts)
    for file in venv.glob("lib/python*/site-packages/*.pth"):
        for line in file.read_text(errors="replace").splitlines():
            if line.startswith("/"):
                yield from code_in(Path(line))


def code_in(folder: Path) -> list[Path]:
    """Its scripts, its Python packages, and what Node and uv look for. A link could lead to anything."""
    found = []
    with contextlib.suppress(OSError):
        for item in sorted(folder.iterdir()):
            is_code = item.suffix in SCRIPTS and os.path.isfile(item) and not item.name.startswith(".")
            is_package = item.name in _OF_A_PROJECT or os.path.exists(item / "__init__.py")
            if (is_code or is_package) and not item.is_symlink():
                found.append(item)
    return found[:_MOST_NEIGHBOURS]


def _code_around(script: Path) -> Iterator[Path]:
    yield from code_in(script.parent)
    if script.suffix in (".py", ".pyz"):
        return
    # Node looks upwards for its packages. A built project keeps its code in one folder, such as `dist`.
    folders = script.parents
    for depth, folder in enumerate(folders):
        if (folder / "node_modules").is_dir():
            yield folder / "node_modules"
        if (folder / "package.json").is_file():
            yield folder / "package.json"
            if 0 < depth <= 3 and folders[depth - 1].name in ("dist", "build", "out", "lib", "src", "bin"):
                yield from (folder / name for name in (folders[depth - 1].name, "lib") if (folder / name).is_dir())


def _is_venv(folder: Path) -> bool:
    return os.path.isfile(folder / "pyvenv.cfg")


def _steps(path: Path) -> Iterator[Path]:
    """The path, and each one that it links to."""
    for _ in range(_MOST_LINKS):
        yield path
        if not path.is_symlink():
            return
        path = Path(os.path.normpath(path.parent.resolve() / os.readlink(path)))
