"""The outside services of one workspace."""

from collections.abc import Callable
from typing import Any

from config.load import Config
from connectors.delivery import Delivery
from connectors.errors import ServiceError
from connectors.github.api import GitHubApi
from connectors.github.sender import GitHubSender
from connectors.slack.api import SlackApi
from connectors.slack.sender import SlackSender
from connectors.spaces import Spaces
from store import delegations, threads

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
            from connectors.mail.sender import MailSender

            self._senders["email"] = MailSender(settings.email, config.home)

    def send(self, delivery: Delivery) -> dict[str, Any]:
        if delivery.row.kind == "publish":
            return self.spaces.publish(delivery)
        if delivery.row.kind in delegations.KINDS:
            from connectors import a2a_sender

            return a2a_sender.send(self.settings.a2a, delivery)
        source = "github" if delivery.row.kind in ("review", "rerun") else delivery.thread.source
        if source not in self._senders:
            raise ServiceError(f"this workspace has no [{source}] settings")
        return self._senders[source](delivery)
