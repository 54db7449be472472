"""Builds a workspace's outside services from the registry."""

from config.load import Config
from integrations import registry
from integrations.base import Context
from ports.source import Source
from store.database import Database
from store.intake import threads
from triggers.direct import DirectSource
from triggers.hooks import HookSource
from triggers.scheduler import ScheduleSource
from work.services import Services
from work.spaces.mirrors import Spaces


def connect(config: Config, database: Database, workspace: str) -> Services:
    context = Context(config, database, workspace)
    settings, set_up = context.settings, registry.set_up_in(context.settings)
    spaces = Spaces(config.home, workspace, settings, registry.forges(settings))
    sources: dict[str, Source] = {name: made for name, each in set_up.items() if (made := each.source(context))}
    sources |= dict.fromkeys(threads.DIRECT, DirectSource())
    sources |= dict.fromkeys(("ci", "event"), HookSource(database, workspace, settings, spaces))
    sources["schedule"] = ScheduleSource(database, workspace, settings, sources)
    channels = {name: channel for name, each in set_up.items() if (channel := each.channel(context))}
    senders = {kind: sender for each in set_up.values() for kind, sender in each.senders(context).items()}
    return Services(settings, len(config.settings.workspaces) > 1, sources, channels, senders, spaces)
