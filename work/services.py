"""The outside services of one workspace, behind their seams."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from config.settings import Workspace
from ports.channel import Channel, Delivery, Json
from ports.source import Source
from store import outbox
from work.spaces.mirrors import Spaces

Sender = Callable[[Delivery, outbox.Row], Json]


@dataclass(frozen=True)
class Services:
    """None opens a connection until it is used, so they can be built before a fork."""

    settings: Workspace
    is_one_of_several: bool
    sources: Mapping[str, Source]  # By the source that Triggers name.
    channels: Mapping[str, Channel]  # By the source that threads name.
    senders: Mapping[outbox.Kind, Sender]
    spaces: Spaces
