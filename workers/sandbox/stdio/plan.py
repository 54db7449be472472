"""What a stdio MCP server's sandbox holds, worked out from the server's settings."""

import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from config.load import Config
from config.tables.mcp_and_a2a import McpServer
from workers.environment.toolchains import behind_shims
from workers.sandbox.layout import HOME, TREE
from workers.sandbox.stdio import program_files

# The sandbox has its own of each. The machine's hold sockets, the database's among them.
_OWN_PLACES = ("/tmp", "/run", "/var/run", "/etc", HOME, TREE)
_KERNELS = ("/proc", "/sys", "/dev")


@dataclass(frozen=True)
class ServerPlan:
    argv: list[str]
    path: list[str]  # Folders for the front of PATH.
    env: dict[str, str]
    readable: list[Path]
    writable: list[Path]


def plan_for(settings: McpServer, config: Config, key: str) -> ServerPlan:
    """`key` names the settings' table. Raises OSError."""
    search_path = ":".join(
        str(behind_shims(Path(entry))) for entry in settings.env.get("PATH", os.environ.get("PATH", "")).split(":")
    )
    named = _command(settings.command or "", search_path, config.folder, key)
    command = program_files.real_path(named)
    arguments = [_spelled_out(argument, config.folder) for argument in settings.args]
    scripts = [Path(word) for word in arguments if word.endswith(program_files.SCRIPTS) and _exists(word)]
    programs = [command, *filter(None, [program_files.interpreter_of(command, search_path)])]
    code = [path for program in (*programs, *scripts) for path in program_files.needed_by(program)]
    for folder in map(Path, filter(_exists, settings.env.get("PYTHONPATH", "").split(":"))):
        code += program_files.code_in(folder)
    # The arguments name these, as a file server's name its folders.
    mentioned = (word.partition("=")[2] if word.startswith("-") else word for word in arguments)
    given = [Path(word) for word in mentioned if _exists(word) and not _refusal(Path(word), config, False)]
    if named.name == "uv":
        code += [path for folder in given for path in program_files.of_venv(folder / ".venv")]
    env = {}
    if any(program.name.startswith("python") for program in programs) and (
        of_user := list(Path.home().glob(".local/lib/python3*"))
    ):
        code += of_user
        env["PYTHONUSERBASE"] = str(Path.home() / ".local")
    code = [path for path in code if os.path.exists(path) and path.resolve() not in config.private_paths]
    mounts = list(_checked(settings.mounts, config, f"{key}.mounts", False))
    writable = list(_checked(settings.writable, config, f"{key}.writable", True))
    implied = [path for path in (*code, *given) if not any(map(path.is_relative_to, writable))]
    return ServerPlan(
        [str(command), *arguments], [str(program.parent) for program in programs], env,
        [path for path in (*implied, *mounts) if not program_files.is_system(path)], writable,
    )  # fmt: skip


def _exists(word: str) -> bool:
    return word.startswith("/") and os.path.exists(word)


def _command(name: str, search_path: str, beside: Path, key: str) -> Path:
    found = shutil.which(_located(name, beside) or name if "/" in name else name, path=search_path)
    if found is None:
        raise OSError(f"{key}.command names {name}, which is no program on this machine, or is not on Spola's PATH")
    return Path(os.path.abspath(found))


def _located(word: str, beside: Path) -> str | None:
    """A relative path starts at the settings file, or else where Spola was started."""
    places = (os.path.abspath(os.path.join(start, os.path.expanduser(word))) for start in (beside, ""))
    return next(filter(os.path.exists, places), None)


def _spelled_out(argument: str, beside: Path) -> str:
    """The server starts in an empty folder and has a home of its own, so paths go in whole."""
    if argument.endswith(program_files.SCRIPTS) and (script := _located(argument, beside)):
        return os.path.realpath(script)
    return (argument.startswith(("~/", "./", "../")) and _located(argument, beside)) or argument


def _refusal(path: Path, config: Config, writes: bool) -> str | None:
    for form in (Path(os.path.normpath(path)), real := path.resolve()):
        if any(Path(own).is_relative_to(form) for own in _OWN_PLACES) or any(map(form.is_relative_to, _KERNELS)):
            return "would hide a folder of the sandbox's own; name a folder within it"
    if any(map(real.is_relative_to, config.private_paths)):
        return "is Spola's own; move what the server needs elsewhere"
    if writes and any(private.is_relative_to(real) for private in config.private_paths):
        return "holds Spola's data or settings; name less"
    return None


def _checked(named: Sequence[str], config: Config, key: str, writes: bool) -> Iterator[Path]:
    for word in named:
        if (found := _located(word, config.folder)) is None:
            raise OSError(f"{key} names {word}, which does not exist")
        if why := _refusal(Path(found), config, writes):
            raise OSError(f"{key} names {word}, which {why}")
        yield Path(found)
