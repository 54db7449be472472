"""Reads the settings file, and says exactly what is wrong with it."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from config import paths, secrets_file
from config.errors import SettingsError, UsageError
from config.models import ModelChoice, choose
from config.redact import Redactor
from config.settings import ModelRole, Settings
from config.text import decode as decode

KeyPath = tuple[str | int, ...]


@dataclass(frozen=True)
class Config:
    settings: Settings
    home: Path
    file: Path | None
    router_model: ModelChoice | None
    worker_model: ModelChoice | None
    policy_model: ModelChoice | None
    watchdog_model: ModelChoice | None
    memory_model: ModelChoice | None
    redactor: Redactor
    warnings: tuple[str, ...] = ()  # What works but wants mending, for `up` to log and `doctor` to show.

    @property
    def folder(self) -> Path:
        """Where secrets.env stands, and where the settings' relative paths start."""
        return self.file.parent if self.file else self.home

    @property
    def secrets_file(self) -> Path:
        return self.folder / secrets_file.NAME

    @property
    def private_paths(self) -> list[Path]:
        """What no sandbox may read."""
        secrets = [self.secrets_file.resolve()] if self.secrets_file.exists() else []
        return [self.home, *(file for file in (self.file, *secrets) if file)]

    def model(self, role: ModelRole) -> ModelChoice | None:
        choice: ModelChoice | None = getattr(self, f"{role}_model")
        return choice

    def workspace_named(self, name: str | None) -> str:
        names = list(self.settings.workspaces)
        if name in names or (name is None and len(names) == 1):
            return name or names[0]
        problem = f"there is no workspace {name!r}" if name else "there are several workspaces"
        raise UsageError(f"{problem}; pass --workspace with one of: {', '.join(names)}")


def load(file: Path | None = None, home: Path | None = None, environ: Mapping[str, str] = os.environ) -> Config:
    home = home or paths.data_folder()
    if file is None and environ.get("SPOLA_CONFIG"):
        file = Path(environ["SPOLA_CONFIG"])
    if file is None and (home / "spola.toml").exists():
        file = home / "spola.toml"
    file = file.expanduser().resolve() if file else None
    secrets_path = (file.parent if file else home) / secrets_file.NAME
    secrets = secrets_file.read(secrets_path)
    # An empty variable, as Compose passes one that is unset, does not hide the file's.
    environ = {**secrets, **{name: value for name, value in environ.items() if value or name not in secrets}}
    try:
        settings = Settings.model_validate(_expand(_read(file), (), environ) if file else {})
        router, worker = (choose(settings.models, role, environ) for role in ("router", "worker"))
        if worker and "context" in settings.workers.model_fields_set:
            limit = settings.workers.context
            worker = replace(worker, context=limit, max_output=min(worker.max_output, limit // 5))
        policy, watchdog, memory = (
            _light(settings, role, router, environ) for role in ("policy", "watchdog", "memory")
        )
    except ValidationError as error:
        problems = "\n".join(f"  {explain(problem)}" for problem in error.errors())
        raise SettingsError(f"{file} has wrong settings:\n{problems}") from None
    except SettingsError as error:
        raise SettingsError(f"{file}: {error}") from None
    redactor = Redactor.of(settings, environ, secrets.values())
    warnings = tuple(filter(None, [secrets_file.exposure(secrets_path)]))
    return Config(settings, home, file, router, worker, policy, watchdog, memory, redactor, warnings)


def _light(
    settings: Settings, role: ModelRole, router: ModelChoice | None, environ: Mapping[str, str]
) -> ModelChoice | None:
    """With only the Router and Workers named, the other roles share the Router's light model."""
    if router is None or getattr(settings.models, role).model_fields_set or settings.models.default.name:
        return choose(settings.models, role, environ)
    return replace(router, role=role, fallbacks=tuple(replace(other, role=role) for other in router.fallbacks))


def _read(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(file.read_bytes()))
    except OSError as error:
        raise SettingsError(f"cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise SettingsError(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"is not valid TOML: {error}") from None


def _expand(value: Any, path: KeyPath, environ: Mapping[str, str]) -> Any:
    """Replaces ${NAME} in every string. $${NAME} stands for the literal text."""
    if isinstance(value, dict):
        return {key: _expand(item, (*path, key), environ) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, (*path, index), environ) for index, item in enumerate(value)]
    if not isinstance(value, str):
        return value

    def read(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if match[2] not in environ:
            raise SettingsError(
                f"{_dotted(path)} reads ${{{match[2]}}}, which is not set in the environment or in {secrets_file.NAME}"
            )
        return environ[match[2]]

    return re.sub(r"\$(\$)?\{([A-Za-z_]\w*)\}", read, value)


def _dotted(path: Sequence[str | int]) -> str:
    parts = (str(part) for part in path if part != "[key]")
    return ".".join(part if re.fullmatch(r"[\w-]+", part) else f'"{part}"' for part in parts)


def explain(problem: ErrorDetails, root: type[BaseModel] = Settings) -> str:
    key = _dotted(problem["loc"])
    if problem["type"] == "extra_forbidden":
        known = _keys_at(root, problem["loc"][:-1])
        close = difflib.get_close_matches(str(problem["loc"][-1]).lower(), known, n=1)
        return f"{key}: unknown key; " + (f"did you mean {close[0]}?" if close else f"known here: {', '.join(known)}")
    wording = {
        "missing": "is missing",
        "tuple_type": 'must be a list, like ["a", "b"]',
        "model_type": "must be a table",
        "dict_type": "must be a table",
    }
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return f"{key}: {wording.get(problem['type'], message)}" if key else message


def _keys_at(root: type[BaseModel], path: Sequence[str | int]) -> list[str]:
    kind: Any = root
    for part in path:
        if isinstance(part, int):
            continue
        kind = get_args(kind)[1] if get_origin(kind) is dict else kind.model_fields[part].annotation
        if get_origin(kind) is not dict:
            kind = next(k for k in (kind, *get_args(kind)) if isinstance(k, type) and issubclass(k, BaseModel))
    return list(kind.model_fields)
