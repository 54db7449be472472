"""A2A's parts, as the registry finds them. The SDK is imported only when a remote agent is called."""

from collections.abc import Mapping

from integrations.a2a import tools
from integrations.a2a.watchers import CardReader, DelegationWatcher
from integrations.base import Context, Integration, Receivers
from ports.channel import Delivery, Json
from store import outbox
from store.tasks import delegations
from work.services import Sender
from workers.run_context import ToolProvider


class A2a(Integration):
    def receivers(self, context: Context) -> Receivers:
        database, workspace, agents = context.database, context.workspace, context.settings.a2a
        readers = {f"a2a {name}": CardReader(database, workspace, name, agent) for name, agent in agents.items()}
        return None, {"delegations": DelegationWatcher(database, workspace, agents), **readers}

    def senders(self, context: Context) -> Mapping[outbox.Kind, Sender]:
        def send(delivery: Delivery, row: outbox.Row) -> Json:
            from integrations.a2a import sender

            with context.database.tx(context.workspace) as tx:
                target = delegations.address(tx, row)
            return sender.send(context.settings.a2a, delivery, row, target)

        return {"delegate": send, "undelegate": send}

    def worker_tools(self) -> ToolProvider:
        return tools.PROVIDER


INTEGRATION = A2a()
