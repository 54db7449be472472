"""`spola init`, from its first question to what to do next."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from config.errors import UsageError
from config.process import paths
from config.secrets import secrets_file
from config.settings import Store, WorkspaceName
from integrations import registry
from ports.setup import as_type
from spola.cli import output
from spola.setup.init import model, terminal, writing
from spola.setup.init.draft import Draft
from spola.setup.init.interview import Interview

_MODES = {
    "shadow": "Decides, works and records, but sends nothing. You see what it would have done",
    "mention": "Acts when it is asked",
    "proactive": "Also acts unasked, where your rules say so",
}
_STORE = {"SPOLA_DATABASE_URL": "database_url", "SPOLA_REDIS_URL": "redis_url"}
_REPLACE = {"keep": "Leave them as they are", "replace": "Write new ones, and keep a copy of these"}
_CHECK_SECONDS = 90
STEPS = {
    vendor.label: step for vendor in registry.VENDORS if vendor.init_flags and (step := registry.load(vendor).init_step)
}


def run(file: Path, flags: Mapping[str, str], *, interactive: bool, check: bool, overwrite: bool, draft: Draft) -> None:
    if file.is_dir():
        raise UsageError(f"{file} is a folder; name a file, such as {file / 'spola.toml'}")
    if file.exists() and not overwrite:
        if not interactive:
            raise UsageError(f"{file} exists. `spola doctor` checks it; --overwrite replaces it, and keeps a copy")
        if terminal.choose(f"There are settings already, in {file}.", _REPLACE) == "keep":
            output.say(f"Nothing was changed. `{_command('doctor', file)}` checks them.")
            return
    writing.require_writable(file)
    saved = secrets_file.read(file.with_name(secrets_file.NAME))
    model.forget_another(draft, flags)
    interview = Interview(flags, os.environ, saved, draft, interactive, _CHECK_SECONDS if check else None)
    if interactive:
        output.say(f"{len(STEPS) + 2} steps, about ten minutes. Stop with Ctrl-C at any time: your answers are kept.")
    elif missing := model.lacks(interview) + [what for step in STEPS.values() for what in step.lacks(interview)]:
        raise UsageError("with no terminal to ask on, init needs:" + "".join(f"\n  {what}" for what in missing))
    if draft.answers:
        output.say("Going on with the answers of an unfinished run. --start-over forgets them.")
    _settle_given(interview)
    steps = {
        "The model": model.settle,
        **{label: step.settle for label, step in STEPS.items()},
        "Your team": _settle_team,
    }
    for number, (title, settle) in enumerate(steps.items(), 1):
        terminal.heading(f"{number}/{len(steps)}  {title}")
        settle(interview)
    copies = writing.write(file, paths.data_folder(), interview.answers, STEPS.values())
    draft.discard()
    _say_what_was_written(file, copies, interview)
    _say_what_is_next(file, interview.answers)


def _settle_given(interview: Interview) -> None:
    """What is never asked for, and what is asked for last, is judged before any service is called."""
    interview.answer("--port", None)
    if interview.known("--workspace"):
        _settle_name(interview)
    for variable, key in _STORE.items():
        if interview.known(variable):
            interview.answer(variable, None, read=partial(_store_url, key))


def _store_url(key: str, answer: str) -> str:
    try:
        Store.model_validate({key: answer})
    except ValueError:
        raise ValueError(f"must start with {'postgresql' if key == 'database_url' else 'redis'}://") from None
    return answer


def _settle_name(interview: Interview) -> None:
    owner = re.sub(r"[^a-z0-9]+", "-", interview.answers.get("--repo", "").partition("/")[0].lower()).strip("-")
    read = as_type(WorkspaceName, "must be letters, digits, - and _, like acme")
    default = owner[:63] if owner and interview.interactive else "default"
    interview.answer("--workspace", partial(terminal.ask, "A short name for the workspace"), default, read)


def _settle_team(interview: Interview) -> None:
    _settle_name(interview)
    mode = interview.answer("--mode", partial(terminal.choose, "How should Spola start?", _MODES), "shadow")
    if mode != "mention" and interview.interactive and interview.known("--rule") is None:
        terminal.tell("A rule says what to do unasked, like: Investigate bug reports posted in #feedback.")
    interview.answer("--rule", None if mode == "mention" else partial(terminal.ask, "A first rule, or Enter for none"))
    if not interview.interactive:
        terminal.tell(f"The workspace is {interview.answers['--workspace']}, in {mode} mode.")


def _say_what_was_written(file: Path, copies: Path | None, interview: Interview) -> None:
    terminal.heading("Written")
    output.say(f"  {file}")
    if writing.secrets_in(interview.answers):
        output.say(f"  {file.with_name(secrets_file.NAME)}, which only you may read")
    if copies:
        output.say(f"  What was there before is in {copies}")
    for name in interview.overruled():
        terminal.tell(f"! This shell has another {name}, which would win. Run `unset {name}` first.", "yellow")


def _say_what_is_next(file: Path, answers: Mapping[str, str]) -> None:
    uses = [use for step in STEPS.values() if (use := step.first_use(answers))]
    steps = [task for by_hand, _ in uses for task in by_hand]
    steps += [
        f"Check everything:\n  {_command('doctor', file)}",
        f"Start it, and leave it running:\n  {_command('up', file)}",
    ]
    if uses:
        steps.append(f"Write `@spola what can you do?` {' or '.join(place for _, place in uses)}.")
    else:
        steps.append(f"""Give it a task:\n  {_command("ask", file)} --repo PATH "fix the failing test\"""")
    if answers["--mode"] == "shadow" and uses:
        steps[-1] += f" In shadow mode it sends no answer. See what it decided:\n  {_command('triggers list', file)}"
        steps.append(f'To go live, set mode = "mention" in {file}, then:\n  {_command("reload")}')
    terminal.heading("Next")
    for number, step in enumerate(steps, 1):
        output.hanging(f"  {number}. ", step)


def _command(words: str, file: Path | None = None) -> str:
    """As this person can type it: `spola` may not be on PATH, and the settings may be elsewhere."""
    program, launcher, on_path = Path(sys.argv[0]), Path(sys.prefix).with_name("run"), shutil.which("spola")
    if program.name != "spola" or (on_path and Path(on_path).resolve() == program.resolve()):
        name = "spola"
    elif launcher.with_name("spola").is_dir() and launcher.is_file():
        name = "./run" if launcher.parent == Path.cwd() else str(launcher)
    else:
        name = str(program)
    elsewhere = ["--config", str(file)] if file not in (None, paths.data_folder() / "spola.toml") else []
    return shlex.join([name, *words.split(), *elsewhere])
