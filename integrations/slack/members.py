"""Who in Slack may command Spola."""

from integrations.slack.api import Identity, Json, SlackApi

_NOT_FULL_MEMBERS = ("is_restricted", "is_ultra_restricted", "is_stranger", "is_bot", "deleted")


def is_colleague(me: Identity, user: Json, said_team: str | None) -> bool:
    """Of this team, or of its Enterprise Grid. `said_team` is the event's word, for where the profile has none."""
    team = user.get("team_id") or said_team
    grid = (user.get("enterprise_user") or {}).get("enterprise_id") or user.get("enterprise_id") or team
    return bool(team and team == me.team) or bool(me.enterprise and grid == me.enterprise)


def refusal(api: SlackApi, user_id: str, user: Json, said_team: str | None) -> str | None:
    if (allowed := api.settings.allowed_users) is not None:
        may = user_id in allowed and not user.get("deleted")
        return None if may else "only the people in slack.allowed_users may command me"
    if is_colleague(api.identity(), user, said_team) and not any(map(user.get, _NOT_FULL_MEMBERS)):
        return None
    return "only full members of this Slack team may command me"
