"""The Slack app and its tokens."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from config.values import ProtectedAddress
from integrations.slack import VENDOR, doctor
from integrations.slack.manifest import APP_TOKEN_SCOPE, creation_link
from integrations.slack.settings import Slack
from ports.checks import Check
from ports.setup import Interview, as_token, as_type

TEMPLATE = Path(__file__).with_name("table.toml.jinja")
BOT, APP, SIGNING = VENDOR.init_secrets
_KINDS = {"xoxb-": "the bot token", "xapp-": "the app-level token", "xoxp-": "a person's token"}
_CHOICES = {"yes": "With an app of your own. It needs no public address", "no": "Not now"}


def _implied(interview: Interview) -> str:
    return "yes" if any(map(interview.known, (BOT, APP, SIGNING, "--slack-url"))) else "no"


def lacks(interview: Interview) -> list[str]:
    if (interview.known("--slack") or _implied(interview)) == "no":
        return []
    wanted = {
        f"{BOT} in the environment (`spola init --slack-manifest` describes the app), or --no-slack": interview.known(
            BOT
        ),
        f"{APP} in the environment, or {SIGNING} for the Events API": interview.known(APP) or interview.known(SIGNING),
    }
    return [what for what, value in wanted.items() if not value]


def first_use(answers: Mapping[str, str]) -> tuple[list[str], str] | None:
    invite = "In Slack, type `/invite @spola` in each channel that it should read."
    return ([invite], "in that channel") if answers["--slack"] == "yes" else None


def settle(interview: Interview) -> None:
    terminal = interview.terminal
    question, default = partial(terminal.choose, "Connect Slack?", _CHOICES), _implied(interview)
    if interview.answer("--slack", question, "yes" if interview.interactive else default) == "no":
        terminal.tell("Left out.", "dim")
        return
    url = interview.answer("--slack-url", None, Slack.model_fields["api_url"].default, as_type(ProtectedAddress))
    if not interview.known(BOT):
        terminal.tell("Open this link, pick your Slack workspace, and press Create. The app is filled in.")
        terminal.link(creation_link())
        terminal.tell("On the app's page Install App, install it and copy the Bot User OAuth Token.")

    def bot() -> str:
        return interview.answer(BOT, partial(terminal.ask_secret, "Bot token, xoxb-…"), read=partial(_token, "xoxb-"))

    # The bot token's check does not look at how events arrive.
    interview.until_sound(lambda: [doctor.bot_check(_settings(url, bot(), signing_secret="unused"))], lambda: [BOT])
    if interview.known(SIGNING) and not interview.known(APP):
        interview.answer(SIGNING, None, read=as_token)
        return
    if not interview.known(APP):
        terminal.tell(
            f"On the page Basic Information, under App-Level Tokens, generate one with the scope {APP_TOKEN_SCOPE}."
        )

    def socket() -> list[Check]:
        question = partial(terminal.ask_secret, "App-level token, xapp-…")
        token = interview.answer(APP, question, read=partial(_token, "xapp-"))
        return [doctor.socket_check(_settings(url, bot(), app_token=token))]

    interview.until_sound(socket, lambda: [APP])


def _settings(url: str, bot_token: str, **more: str) -> Slack:
    return Slack.model_validate({"api_url": url, "bot_token": bot_token, **more})


def _token(wanted: str, answer: str) -> str:
    token = as_token(answer)
    if token[:5] in _KINDS and token[:5] != wanted:
        raise ValueError(f"is {_KINDS[token[:5]]}; {_KINDS[wanted]} starts with {wanted}")
    return token
