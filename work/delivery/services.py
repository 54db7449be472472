"""The outside services of one workspace."""

from collections.abc import Callable
from typing import Any

from config.load import Config
from integrations.github.api import GitHubApi
from integrations.github.sender import GitHubSender
from integrations.slack.api import SlackApi
from integrations.slack.sender import SlackSender
from ports.errors import ServiceError
from store.intake import threads
from store.tasks import delegations
from work.delivery.delivery import Delivery
from work.spaces.remotes import Spaces

Sender = Callable[[Delivery], dict[str, Any]]


class Services:
    """Opens no connection until it is used, so it can be built before a fork."""

    def __init__(self, config: Config, workspace: str) -> None:
        self.settings = settings = config.settings.workspaces[workspace]
        self.is_one_of_several = len(config.settings.workspaces) > 1
        self.slack = SlackApi(settings.slack) if settings.slack else None
        self.github = GitHubApi(settings.github) if settings.github else None
        self.spaces = Spaces(config.home, workspace, self.github)
        self._senders: dict[str, Sender] = dict.fromkeys((*threads.DIRECT, "nowhere"), lambda _delivery: {})
        if self.slack:
            self._senders["slack"] = SlackSender(self.slack)
        if self.github:
            self._senders["github"] = GitHubSender(self.github)
        if settings.email:
            from integrations.mail.sender import MailSender

            self._senders["email"] = MailSender(settings.email, config.home)

    def send(self, delivery: Delivery) -> dict[str, Any]:
        if delivery.row.kind == "publish":
            return self.spaces.publish(delivery)
        if delivery.row.kind in delegations.KINDS:
            from integrations.a2a import sender

            return sender.send(self.settings.a2a, delivery)
        source = "github" if delivery.row.kind in ("review", "rerun") else delivery.thread.source
        if source not in self._senders:
            raise ServiceError(f"this workspace has no [{source}] settings")
        return self._senders[source](delivery)
