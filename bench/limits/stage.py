"""The installed command on its embedded servers, with default settings but for the doubles."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from config.load import Config, load
from spola.daemon.embedded import Embedded
from store.database import Database
from tests.world import SPOLA, World

WORKSPACE = "acme"
_SEED = Path(__file__).with_name("seed.sql").read_text()


@contextmanager
def daemon(workspaces: int = 1, **workers: int) -> Iterator[World]:
    """`workers` are settings of that table."""
    with tempfile.TemporaryDirectory() as folder, closing(World(Path(folder))) as world:
        world.command = SPOLA
        world.env["HF_HUB_OFFLINE"] = "1"  # The memory stays empty, and must fetch no model to embed with.
        world.settings |= {"workers": workers, "memory": {}}
        world.settings["workspaces"] |= {f"team-{number}": {} for number in range(1, workspaces)}
        yield world.start()
        if world.model.violations:
            raise RuntimeError(f"the scripted model refused a request: {world.model.violations[0]}")


def config_of(world: World) -> Config:
    return load(home=world.home, environ=world.env)


def database_of(world: World) -> closing[Database]:
    return closing(Database(Embedded(world.home).database_url, config_of(world).redactor))


def seed(world: World, triggers: int, workers: int, state: str, workspace: str = WORKSPACE) -> None:
    """A past of judged Triggers, five to a thread, and of Workers in that state, each with a log and a sent message."""
    with database_of(world) as database, database.tx(workspace) as tx:
        for statement in filter(str.strip, _SEED.split(";")):
            tx.run(statement, triggers=triggers, workers=workers, state=state)


def tidy(world: World) -> None:
    """Does what autovacuum would have done while such a past built up, and might else do in mid-measurement."""
    with database_of(world) as database, database.connect() as connection:
        connection.autocommit = True
        connection.execute("vacuum analyze")


def to_router(world: World) -> float:
    """Milliseconds from a mention's webhook to the Router's request."""
    seen, sent = len(world.model.prompts), time.monotonic()
    world.mention("how is it going?")
    time.sleep(0.2)  # So that watching for the end takes no processor time from what is measured.
    world.settle()
    return (next(prompt for prompt in world.model.prompts[seen:] if prompt.role == "router").at - sent) * 1000
