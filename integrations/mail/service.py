"""Mail's parts, as the registry finds them."""

from collections.abc import Sequence

from config.load import Config
from integrations.base import Context, Integration, Receivers, SavedFile
from integrations.mail import doctor
from integrations.mail.channel import MailChannel
from integrations.mail.parsing.parse import parse
from integrations.mail.settings import Mail
from integrations.mail.source import MailSource
from integrations.mail.watcher import MailWatcher
from ports.events import Event
from ports.setup import Check


class MailIntegration(Integration):
    def source(self, context: Context) -> MailSource:
        return MailSource(context.database, context.workspace, context.settings.table(Mail))

    def channel(self, context: Context) -> MailChannel:
        return MailChannel(context.settings.table(Mail), context.config.home)

    def receivers(self, context: Context) -> Receivers:
        settings = context.settings.table(Mail)
        return None, {"email": MailWatcher(context.database, context.workspace, settings, context.config.home)}

    def checks(self, config: Config, workspace: str) -> Sequence[Check]:
        return doctor.checks(config.settings.workspaces[workspace].table(Mail), config.home)

    def inspect(self, saved: SavedFile) -> list[Event]:
        return [parse(saved.content).event]


INTEGRATION = MailIntegration()
