"""The agents of a workspace: those that Spola ships, and those installed in it, which take precedence."""

import base64
import hashlib
import json
from dataclasses import dataclass
from datetime import datetime

from config.agent_files import Files
from config.agent_folders import Agent, shipped, shipped_files
from config.errors import UsageError
from store.database import NOW, Tx, shape

_INSTALLED = "select name, origin, digest, installed_by, installed_at from agents"


@dataclass(frozen=True)
class Origin:
    location: str  # A catalogue's address with no password in it, or a folder's path.
    catalogue: str | None = None  # Its name, if the settings have it.
    name: str | None = None  # The agent's name there.
    commit: str | None = None  # None for a folder.


@dataclass(frozen=True)
class Installed:
    name: str
    origin: Origin
    digest: str
    installed_by: str
    installed_at: datetime


def every(tx: Tx) -> list[Agent]:
    stored = map(shape(Agent).validate_python, tx.values("select agent from agents order by name"))
    return list((shipped() | {agent.name: agent for agent in stored}).values())


def find(tx: Tx, name: str) -> Agent | None:
    """Locks the agent against removal, so that a Worker or a schedule made in this transaction can rely on it."""
    name = name.strip().lower()
    stored = tx.value("select agent from agents where name = :name for key share", name=name)
    return shape(Agent).validate_python(stored) if stored else shipped().get(name)


def get(tx: Tx, name: str) -> Agent:
    if agent := find(tx, name):
        return agent
    raise UsageError(f"there is no agent {name[:80]!r}; the agents are: {', '.join(agent.name for agent in every(tx))}")


def files(tx: Tx, name: str) -> dict[str, bytes]:
    packed = tx.value("select files from agents where name = :name", name=name)
    return unpack(packed) if packed else shipped_files(name) if name in shipped() else {}


def installed(tx: Tx) -> dict[str, Installed]:
    return {row.name: row for row in tx.all(Installed, f"{_INSTALLED} order by name")}


def lock_name(tx: Tx, name: str) -> None:
    """Serialises the proposals for one name, which may have no row to lock yet."""
    tx.lock(f"install {name}")


def lock(tx: Tx, name: str) -> Installed | None:
    """Whoever changes the agent takes this lock, after that of its card."""
    return tx.first(Installed, f"{_INSTALLED} where name = :name for update", name=name)


def put(tx: Tx, agent: Agent, folder: Files, origin: Origin, by: str) -> None:
    tx.upsert(
        "agents", "name", name=agent.name, agent=agent, files=pack(folder), origin=origin, digest=digest(folder),
        installed_by=by, installed_at=NOW,
    )  # fmt: skip


def delete(tx: Tx, name: str) -> None:
    tx.run("delete from agents where name = :name", name=name)


def users(tx: Tx, name: str) -> list[str]:
    """The ids of the Workers and schedules that will still need it."""
    sql = """select id from workers join sessions using (workspace, id)
             where agent = :name and state <> 'stopped' and (state not in ('done', 'failed') or pull_state = 'open')
             union all select id from schedules where agent = :name and state in ('active', 'paused') order by id"""
    return tx.values(sql, name=name)


def pack(folder: Files) -> dict[str, str]:
    return {path: base64.b64encode(content).decode() for path, content in folder.items()}


def unpack(packed: dict[str, str]) -> dict[str, bytes]:
    return {path: base64.b64decode(content) for path, content in sorted(packed.items())}


def digest(folder: Files) -> str:
    return hashlib.sha256(json.dumps(pack(folder), sort_keys=True).encode()).hexdigest()
