"""Checking the memory on request, for an up-to-date briefing."""

import threading

from config.errors import SettingsError, SpolaError
from config.tables.models import NO_MODEL
from kernel.models.base import ModelError
from kernel.models.caller import OverBudget
from memory.coherence import Coherence
from memory.search import Search
from spola.control.client import Client
from store.knowledge import briefings
from work.budget import caller_for


def current_briefing(client: Client, with_model: bool) -> briefings.Briefing:
    """Without the model, the checks in code run again, and the model's last summary is reused."""
    config, database, workspace = client.config, client.database, client.workspace
    if with_model and config.memory_model is None:
        raise SettingsError(NO_MODEL)
    caller = caller_for(config.memory_model, config.settings.budget) if with_model and config.memory_model else None
    try:
        Coherence(database, workspace, config.settings.memory, Search(config, database), caller).run(threading.Event())
    except (ModelError, OverBudget) as error:
        raise SpolaError(f"the facts could not be compared: {error}") from None
    latest = client.read(briefings.latest)
    assert latest is not None
    return latest
