"""`subscribe`: a Worker chooses what else wakes it, and how soon."""

from pydantic import Field

from config.errors import UsageError
from kernel.tools import Parameters, Tool, ToolError, in_store
from ports import audience
from store.database import Tx
from store.intake import subscriptions, threads
from store.intake.subscriptions import Subscription, Wake
from store.tasks import workers
from work.schedules import patterns

_MOST = 20


class Subscribe(Parameters):
    """Be woken by a thread, or by events. Then report `waiting`."""

    thread: str | None = None
    event: str | None = Field(None, description=f"Such as `{patterns.MERGED} repo:o/n words`, or `system.worker_ended`")
    wake: Wake = "immediate"
    seconds: int = Field(60, ge=1, le=7 * 86400, description="The period, unless immediate")
    priority: int = Field(0, ge=-100, le=100)
    cancel: bool = False


def subscribe_tool(worker_id: str) -> Tool[Subscribe]:
    return Tool("subscribe", Subscribe, in_store(lambda tx, call: _subscribe(tx, worker_id, call)), atomic=True)


def _subscribe(tx: Tx, worker_id: str, call: Subscribe) -> str:
    if bool(call.thread) == bool(call.event):
        raise ToolError("name either a thread or an event")
    if call.cancel:
        if not (call.event and subscriptions.drop_events(tx, worker_id, call.event)):
            raise ToolError("you have no subscription to that event; a thread's cannot be cancelled")
        return "Cancelled."
    if len(subscriptions.of_worker(tx, worker_id)) >= _MOST:
        raise ToolError(f"a Worker can have {_MOST} subscriptions")
    if call.thread and call.thread not in subscriptions.threads_of(tx, worker_id):
        # Following a thread lets a Worker post there, so any other thread only sends it news.
        thread, reach = threads.find(tx, call.thread), workers.get(tx, worker_id).reach
        if thread is None or thread.audience not in audience.visible_to(reach):
            raise ToolError(f"there is no thread {call.thread} that you may read")
        wanted = Subscription(worker_id, None, thread.id, call.priority, call.wake, call.seconds)
    else:
        wanted = Subscription(worker_id, call.thread, call.event or "", call.priority, call.wake, call.seconds)
    try:
        if call.event:
            patterns.parse_filter(call.event)
    except UsageError as error:
        raise ToolError(str(error)) from None
    subscriptions.put(tx, wanted)
    return "Subscribed."
