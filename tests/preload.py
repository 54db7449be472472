"""What the process that forks the tests' daemons has imported, including all that a daemon would import late."""

import gc
from importlib import import_module
from pkgutil import iter_modules

_PACKAGES = (
    "spola.daemon", "spola.daemon.roles", "integrations.slack", "integrations.github", "integrations.localgit",
    "integrations.web", "openai.resources.chat", "detect_secrets.plugins",
)  # fmt: skip
_MODULES = (
    "spola.__main__", "spola.cli.app", "spola.cli.system.daemon", "tests.forked", "tests.startup",
    "kernel.models.openai_compatible", "integrations.a2a.service", "integrations.mcp.service",
    "alembic.command", "alembic.config", "httpcore2", "sqlalchemy.dialects.postgresql", "rich.console", "rich.table",
    "uvicorn.protocols.http.auto", "uvicorn.lifespan.on", "anyio._backends._asyncio", "anyio.to_thread", "_strptime",
)  # fmt: skip

gc.disable()
for package in map(import_module, _PACKAGES):
    for module in iter_modules(package.__path__, f"{package.__name__}."):
        import_module(module.name)
for name in _MODULES:
    import_module(name)

import_module("config.settings").Settings.model_rebuild()
import_module("spola.daemon.processes").build_caches()
gc.freeze()  # A collection in a fork would copy every page that holds an object.
gc.enable()
