"""The Slack app's manifest, from the methods and events that the code uses."""

import json
from typing import Any
from urllib.parse import quote

from integrations.slack import scopes


def manifest() -> dict[str, Any]:
    return {
        "display_information": {"name": "Spola"},
        "features": {
            "bot_user": {"display_name": "spola", "always_online": True},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
        },
        "oauth_config": {"scopes": {"bot": list(scopes.needed())}},
        "settings": {
            "socket_mode_enabled": True,
            "interactivity": {"is_enabled": True},
            "event_subscriptions": {"bot_events": list(scopes.EVENTS)},
        },
    }


def creation_link() -> str:
    """Opens Slack's form for a new app, filled in."""
    compact = json.dumps(manifest(), separators=(",", ":"))
    return f"https://api.slack.com/apps?new_app=1&manifest_json={quote(compact, safe=':,')}"
