"""Slack: the tokens, their scopes, and the channels that the app is in. It only reads."""

import time
from collections.abc import Iterator
from functools import partial

from config.section import AnnouncingTable
from config.settings import Workspace
from integrations import clock
from integrations.slack import manifest
from integrations.slack.api import SlackApi
from integrations.slack.settings import Slack
from ports.checks import Check, Finding, failed, ok, skipped, warning
from ports.errors import ServiceError

_BOT_TOKEN = "Copy the Bot User OAuth Token (xoxb-…) from the app's page OAuth & Permissions. Check slack.api_url too."
_APP_TOKEN = (
    f"On the app's page Basic Information, generate an App-Level Token (xapp-…) with the scope {manifest.APP_TOKEN_SCOPE}, "
    "and switch Socket Mode on."
)


def checks(workspace: Workspace) -> list[Check]:
    return [bot_check(workspace.table(Slack), workspace), socket_check(workspace.table(Slack))]


def bot_check(settings: Slack, workspace: Workspace | None = None) -> Check:
    """With `workspace`, its channels too."""
    return Check("slack", partial(_bot, SlackApi(settings), workspace), _BOT_TOKEN)


def socket_check(settings: Slack) -> Check:
    return Check("slack-socket", partial(_socket, SlackApi(settings)), _APP_TOKEN)


def _bot(api: SlackApi, workspace: Workspace | None) -> Iterator[Finding]:
    me = api.call("auth_test")
    if not me.get("bot_id"):
        yield failed("slack", "the token is a person's, not a bot's", _BOT_TOKEN)
        return
    name = me.get("user") or "spola"
    yield ok("slack", f"signed in as @{name} in {me.get('team') or me.get('team_id')}")
    if api.settings.allowed_users == ():
        yield warning(
            "slack", "slack.allowed_users is empty, so nobody may ask", "List user ids there, or leave it out."
        )
    asked = time.time()
    grant = manifest.granted(api)
    yield from clock.compare_header("Slack", grant.date, asked)
    yield _scopes(grant.scopes)
    if workspace:
        yield from _channels(api, workspace, name)


def _scopes(granted: frozenset[str] | None) -> Finding:
    needed = manifest.needed()
    if granted is None:
        remedy = "Compare the app's page OAuth & Permissions with `spola init --slack-manifest`."
        return warning("slack-scopes", "Slack's answer does not list the token's scopes", remedy)
    if missing := [scope for scope in needed if scope not in granted]:
        # Without files:write, a long answer is pointed to instead of attached.
        return (warning if missing == ["files:write"] else failed)(
            "slack-scopes", "the token lacks:" + "".join(f"\n  {scope}, for {', '.join(needed[scope])}" for scope in missing),
            "Add them on the app's page OAuth & Permissions, under Bot Token Scopes. Then reinstall the app.",
        )  # fmt: skip
    return ok("slack-scopes", f"all {len(needed)} that Spola needs are granted")


def _channels(api: SlackApi, workspace: Workspace, bot: str) -> Iterator[Finding]:
    invite = f"Type `/invite @{bot}` in"
    try:
        joined = api.joined("public_channel,private_channel")
    except ServiceError as error:
        yield failed("slack-channels", error, "Grant the scopes channels:read and groups:read, and reinstall the app.")
        return
    known = {str(channel[key]).lower() for channel in joined for key in ("id", "name") if channel.get(key)}
    named = {
        **dict.fromkeys(workspace.channels, "channels"),
        **{item.channel: f"{key}.channel" for key, item in workspace.tables(AnnouncingTable).items() if item.channel},
        **({api.settings.home_channel: "slack.home_channel"} if api.settings.home_channel else {}),
    }
    # An id that starts with D is a DM, to which nobody is invited.
    absent = [
        name for name in named if name.lower().lstrip("#") not in known and not (name[:1] == "D" and name.isupper())
    ]
    for name in absent:
        remedy = f"{invite} that channel. If it was renamed or archived, change the settings."
        yield failed("slack-channels", f"the app is not in {name}, which {named[name]} names", remedy)
    if joined:
        shown = ", ".join(f"#{item['name']}" if item.get("name") else item["id"] for item in joined[:8])
        yield ok("slack-channels", f"the app is in {shown}" + (f" and {len(joined) - 8} more" if joined[8:] else ""))
    elif not absent:
        yield warning("slack-channels", "the app is in no channel, so it hears only DMs", f"{invite} a channel.")


def _socket(api: SlackApi) -> Iterator[Finding]:
    """It asks for a socket's address and does not connect, since Slack would then hand it some of the daemon's events."""
    if api.settings.app_token is None:
        yield skipped(
            "slack-socket", "events come over HTTP; only Slack can prove the signing secret and the request URL"
        )
        return
    try:
        api.call("apps_connections_open", app_token=api.settings.app_token.get_secret_value())
    except ServiceError as error:
        if not error.code:
            raise
        yield failed("slack-socket", f"Slack refused the app-level token: {error.code}", _APP_TOKEN)
    else:
        yield ok("slack-socket", "the app-level token opens Socket Mode")
