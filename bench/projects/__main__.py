"""`spola ask --repo` on a real Python project and a real Node project, in the sandbox, with the real registries.

The model is scripted (a test double). Workers get the toolchains on this PATH, and run for this user.
"""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from bench.projects.projects import PROJECTS
from tests.doubles.model import call, steps
from tests.repos import git
from tests.world import SPOLA, World, until

_PATIENCE = 900


def _files_in_checkpoint(world, worker, repository):
    (bundle,) = world.sql("select bundle from checkpoints where worker_id = :id", id=worker)
    (file := world.folder / "checkpoint.bundle").write_bytes(bundle)
    git(repository, "fetch", "-q", file, git(repository, "bundle", "list-heads", file).split()[1])
    return git(repository, "diff", "--name-only", "main", "FETCH_HEAD").split()


def _try(world, project, verbose):
    """Yields what was checked, and what was wrong with it."""
    repository = project.repository(world.folder / project.name.split()[0])
    # A server of our own that is on no allow list.
    port = world.github.url.rpartition(":")[2]
    first, second = (
        [call("shell", command=step.command.format(port=port)) for step in run]
        for run in (project.first_run, project.second_run)
    )
    world.model.worker = steps(
        *first, call("shell", command=f"echo 'One more line.' >>{project.edited}"),
        call("report", status="waiting", text="Shall I publish it?"),
        *second, call("open_pull_request", title="Add a line", body="The tests pass."),
        call("report", status="done", text="Published."),
    )  # fmt: skip
    (worker,) = world.json("ask", "--repo", repository, f"test {project.name}")["workers"]
    saved = _files_in_checkpoint(world, worker["id"], repository)
    yield "the checkpoint holds only the edit", saved != [project.edited] and f"{len(saved)} files: {saved[:8]}"
    world.run("workers", "steer", worker["id"], "Yes, test it again and publish.")
    until(lambda: world.states()[-1] in ("done", "failed"), _PATIENCE)
    results = world.model.asked("worker")[-1].results
    shown = results[: len(first)] + results[len(first) + 2 :]
    for step, result in zip((*project.first_run, *project.second_run), shown, strict=False):
        if verbose:
            print(f"$ {step.command}\n{result[-1200:]}")
        yield step.command, not re.search(step.expected.format(port=port), result) and result[-1200:]
    yield "the Worker ends", world.states()[-1] != "done" and results[-1]
    branches = git(repository, "for-each-ref", "--format=%(refname)", "refs/heads/spola").split()
    changed = [path for branch in branches for path in git(repository, "diff", "--name-only", "main", branch).split()]
    yield "the branch holds only the edit", changed != [project.edited] and f"{len(changed)} files: {changed[:8]}"


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.projects", description=__doc__)
    parser.add_argument("--spola", default=SPOLA, help="the installed command; default: the one beside this Python")
    parser.add_argument("--only", choices=[project.name.split()[0] for project in PROJECTS])
    parser.add_argument("--verbose", action="store_true", help="show what the model is shown")
    options, failed = parser.parse_args(), 0
    folder = Path(tempfile.mkdtemp(prefix="spola-projects-"))
    world = World(folder)
    world.command = options.spola
    world.workspace.clear()
    try:
        world.start()
        for project in (project for project in PROJECTS if project.name.startswith(options.only or "")):
            print(f"== {project.name}, with a scripted model")
            for checked, wrong in _try(world, project, options.verbose):
                print(f"FAILED {checked}\n{wrong}" if wrong else f"ok     {checked}", flush=True)
                failed += bool(wrong)
        world.stop()
    finally:
        world.close()
    if failed:
        sys.exit(f"{failed} failed. The data folder and the log are kept in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
