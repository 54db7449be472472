"""The sources of one workspace. A source's libraries are imported only where it is set up."""

from functools import partial

from integrations.a2a.watchers import CardReader, DelegationWatcher
from integrations.github.api import GitHubApi
from integrations.github.pace import Pace
from integrations.github.poller import GitHubPoller
from integrations.github.source import GitHubSource
from integrations.github.stored_spaces import StoredSpaces
from integrations.slack.source import SlackSource
from router.source import Source
from spola.daemon.watching import Watcher, WatcherId
from spola.daemon.wiring import Wiring
from store.intake import threads
from triggers.direct import DirectSource
from triggers.hooks import HookSource
from triggers.scheduler import Scheduler, ScheduleSource
from work.erasure.retention import Housekeeping, Unattended

_PACES: dict[str, Pace] = {}  # Workspaces may share a token.


def sources_of(wiring: Wiring, workspace: str) -> dict[str, Source]:
    """By the name that their Triggers carry."""
    services, database = wiring.services[workspace], wiring.database
    hooks = HookSource(database, workspace, services.settings, services.spaces, services.github)
    sources: dict[str, Source] = {"ci": hooks, "event": hooks}
    sources |= dict.fromkeys(threads.DIRECT, DirectSource())
    sources["schedule"] = ScheduleSource(database, workspace, services.settings, services.slack, services.github)
    if services.github:
        sources["github"] = GitHubSource(database, workspace, services.github)
    if services.settings.calendars:
        from integrations.calendar.source import CalendarSource

        sources["calendar"] = CalendarSource()
    if services.slack:
        sources["slack"] = SlackSource(database, workspace, services.slack)
    if services.settings.email:
        from integrations.mail.source import MailSource

        sources["email"] = MailSource(database, workspace, services.settings.email)
    return sources


def watchers_of(wiring: Wiring, workspace: str) -> dict[WatcherId, Watcher]:
    settings, database = wiring.services[workspace].settings, wiring.database
    named = partial(WatcherId, workspace)
    watchers: dict[WatcherId, Watcher] = {named("scheduler", "scheduler"): Scheduler(database, workspace, settings)}
    keep, home = wiring.config.settings.retention.keep, wiring.config.home
    watchers[named("retention", "retention")] = Housekeeping(database, workspace, keep, home)
    if keep and workspace == next(iter(wiring.services)):
        unattended = Unattended(database, list(wiring.services), keep, home)
        watchers[named("retention of other workspaces", "retention")] = unattended
    if settings.github:
        github = GitHubApi(settings.github, lambda limit: _PACES.setdefault(limit, Pace()))
        for repo in github.settings.repos:
            watchers[named(repo, "github")] = GitHubPoller(database, workspace, settings, github, repo)
        watchers[named("GitHub spaces")] = StoredSpaces(database, workspace, settings, github)
    if settings.email:
        from integrations.mail.watcher import MailWatcher

        watchers[named("email", "email")] = MailWatcher(database, workspace, settings.email, home)
    for name in settings.calendars:
        from integrations.calendar.watcher import CalendarWatcher

        watchers[named(f"calendar {name}", "calendar")] = CalendarWatcher(database, workspace, settings, name)
    watchers[named("delegations")] = DelegationWatcher(database, workspace, settings.a2a)
    for name, remote in settings.a2a.items():
        watchers[named(f"a2a {name}")] = CardReader(database, workspace, name, remote)
    return watchers
