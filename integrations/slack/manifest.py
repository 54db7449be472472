"""The Slack app's manifest, from the methods and events that the code uses."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

_READ = ("channels:read", "groups:read", "im:read", "mpim:read")
_HISTORY = ("channels:history", "groups:history", "im:history", "mpim:history")

METHODS: Mapping[str, tuple[str, ...]] = {
    "apps.connections.open": (),  # It takes the app-level token, and that needs APP_TOKEN_SCOPE.
    "auth.teams.list": (),
    "auth.test": (),
    "chat.postEphemeral": ("chat:write",),
    "chat.postMessage": ("chat:write",),
    "chat.update": ("chat:write",),
    "conversations.history": _HISTORY,
    "conversations.info": _READ,
    "conversations.replies": _HISTORY,
    "files.completeUploadExternal": ("files:write",),
    "files.getUploadURLExternal": ("files:write",),
    "files.info": ("files:read",),
    "reactions.add": ("reactions:write",),
    "users.conversations": _READ,
    "users.info": ("users:read",),
}
EVENTS: Mapping[str, tuple[str, ...]] = {
    "app_mention": ("app_mentions:read",),
    "message.channels": ("channels:history",),
    "message.groups": ("groups:history",),
    "message.im": ("im:history",),
    "message.mpim": ("mpim:history",),
    "reaction_added": ("reactions:read",),
}
APP_TOKEN_SCOPE = "connections:write"


def manifest() -> dict[str, Any]:
    return {
        "display_information": {"name": "Spola"},
        "features": {
            "bot_user": {"display_name": "spola", "always_online": True},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
        },
        "oauth_config": {"scopes": {"bot": list(needed())}},
        "settings": {
            "socket_mode_enabled": True,
            "interactivity": {"is_enabled": True},
            "event_subscriptions": {"bot_events": list(EVENTS)},
        },
    }


def creation_link() -> str:
    """Opens Slack's form for a new app, filled in."""
    compact = json.dumps(manifest(), separators=(",", ":"))
    return f"https://api.slack.com/apps?new_app=1&manifest_json={quote(compact, safe=':,')}"


def needed() -> dict[str, list[str]]:
    """Each scope of the bot token, with the methods and events that need it."""
    uses = {**METHODS, **EVENTS}
    scopes = sorted({scope for theirs in uses.values() for scope in theirs})
    return {scope: [use for use, theirs in uses.items() if scope in theirs] for scope in scopes}
