"""`spola init`"""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from spola.cli import output
from spola.cli.options import ConfigFile
from spola.progress import progress


class Mode(StrEnum):
    shadow = "shadow"
    mention = "mention"
    proactive = "proactive"


class Api(StrEnum):
    anthropic = "anthropic"
    openai = "openai"
    openai_chat = "openai-chat"


class SignIn(StrEnum):
    app = "app"
    token = "token"
    none = "none"


def init(
    model_api: Annotated[
        Api | None, typer.Option(case_sensitive=False, help="Default: that of the key which is set.")
    ] = None,
    model_url: Annotated[
        str | None, typer.Option(metavar="URL", help="A model server's address. Its key is MODEL_KEY.")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="The model, for every role.")] = None,
    slack: Annotated[
        bool | None, typer.Option(help="Connect Slack. Default: if its tokens are set.", show_default=False)
    ] = None,
    slack_url: Annotated[str | None, typer.Option(metavar="URL", help="The address of Slack's API.")] = None,
    slack_manifest: Annotated[
        bool, typer.Option("--slack-manifest", help="Only print the Slack app's manifest, as JSON.")
    ] = False,
    github: Annotated[SignIn | None, typer.Option(case_sensitive=False, help="How to sign in to GitHub.")] = None,
    github_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The address of GitHub's API, like https://HOST/api/v3.")
    ] = None,
    github_app_id: Annotated[
        str | None, typer.Option(metavar="ID", help="An App that exists. Its key is GITHUB_APP_PRIVATE_KEY.")
    ] = None,
    repo: Annotated[
        list[str] | None, typer.Option(metavar="OWNER/NAME", help="A GitHub repository. Repeatable.")
    ] = None,
    workspace: Annotated[str | None, typer.Option(metavar="NAME", help="The workspace's name.")] = None,
    mode: Annotated[Mode | None, typer.Option(case_sensitive=False, help="Default: shadow.")] = None,
    rule: Annotated[list[str] | None, typer.Option(metavar="TEXT", help="What to do unasked. Repeatable.")] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="The port to listen on.")] = None,
    no_input: Annotated[bool, typer.Option("--no-input", help="Ask nothing, as with no terminal.")] = False,
    no_check: Annotated[bool, typer.Option("--no-check", help="Do not try the keys and tokens.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the settings, and keep a copy.")] = False,
    start_over: Annotated[bool, typer.Option("--start-over", help="Forget an unfinished run's answers.")] = False,
    config: ConfigFile = None,
) -> None:
    """Set Spola up: a model, Slack and GitHub. It needs no public address.

    It asks for whatever the flags leave open. Secrets are never flags: it asks for them, or reads ANTHROPIC_API_KEY,
    OPENAI_API_KEY, MODEL_KEY, SLACK_BOT_TOKEN, SLACK_APP_TOKEN, SLACK_SIGNING_SECRET, GITHUB_TOKEN,
    GITHUB_APP_PRIVATE_KEY, SPOLA_DATABASE_URL and SPOLA_REDIS_URL.
    """
    if slack_manifest:
        from integrations.slack.manifest import manifest

        output.as_json(manifest())
        return
    given = {
        "--model-api": model_api, "--model-url": model_url, "--model": model, "--slack-url": slack_url,
        "--slack": None if slack is None else "yes" if slack else "no", "--github": github, "--github-url": github_url,
        "--github-app-id": github_app_id, "--repo": " ".join(repo or ()), "--workspace": workspace, "--mode": mode,
        "--rule": "\n".join(" ".join(words.split()) for words in rule or ()), "--port": port,
    }  # fmt: skip
    with progress("Starting"):
        from config import paths
        from spola.setup.init import wizard
        from spola.setup.init.draft import Draft

    home = paths.data_folder()
    file = Path(config or os.environ.get("SPOLA_CONFIG") or home / "spola.toml").expanduser().resolve()
    draft = Draft(home)
    if start_over:
        draft.discard()
    flags = {name: str(value).strip() for name, value in given.items() if value}
    interactive = not no_input and os.isatty(0) and sys.stdout.isatty()
    try:
        wizard.run(file, flags, interactive=interactive, check=not no_check, overwrite=overwrite, draft=draft)
    except (KeyboardInterrupt, EOFError):
        output.say("\nStopped." + " Your answers are kept: the same command goes on from here." * bool(draft.answers))
        raise typer.Exit(1) from None
