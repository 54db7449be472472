"""What the process that forks the tests' daemons has imported, libraries' own late imports included."""

import gc
from importlib import import_module

gc.disable()
for name in (
    *(f"spola.daemon.{module}" for module in ("up", "roles.edge", "roles.router", "roles.worker", "roles.watchdog")),
    "spola.cli.app", "spola.cli.system.daemon", "spola.__main__", "tests.forked", "tests.startup", "kernel.models.openai_compatible",
    "integrations.slack.socket_mode", "httpcore2", "sqlalchemy.dialects.postgresql",
    "uvicorn.protocols.http.auto", "uvicorn.lifespan.on", "anyio._backends._asyncio", "anyio.to_thread", "_strptime",
    "rich.console", "rich.table", "detect_secrets",
):  # fmt: skip
    import_module(name)

import_module("config.settings").Settings.model_rebuild()
import_module("spola.daemon.processes").build_caches()
gc.freeze()  # A collection in a fork would copy every page that holds an object.
gc.enable()
