"""A stand-in for GitHub Actions. It really runs the repository's tests, in the sandbox, on each new head."""

from dataclasses import dataclass

from spola.demo.fakes.github import GitHubStandIn, now
from spola.demo.fakes.loopback import Json
from spola.demo.repository import MAIN, TESTS, Repository
from spola.demo.transcript import Transcript

_FLAKE = "Setting up the runner\n##[error]Could not download Python: ECONNRESET"


@dataclass
class Run:
    id: int
    branch: str
    sha: str
    attempt: int = 1
    passed: bool | None = None  # None while it waits for its turn.
    log: str = ""


class ActionsStandIn:
    def __init__(self, github: GitHubStandIn, transcript: Transcript, repository: Repository) -> None:
        self._github, self._transcript, self._repository = github, transcript, repository
        self.runs: list[Run] = []
        self.flaky: set[str] = set()  # The commits whose first attempt fails with a made-up log.
        self._seen = set(repository.heads().values())
        github.routes |= {
            r"GET /actions/runs/(\d+)/jobs": self._jobs,
            r"GET /actions/jobs/(\d+)/logs": lambda _, run: self.runs[int(run) - 1].log,
            r"POST /actions/runs/(\d+)/rerun-failed-jobs": self._rerun,
        }

    def latest(self, branch: str) -> Run:
        return [run for run in self.runs if run.branch == branch][-1]

    def work(self) -> bool:
        """Builds what is new on the default branch and on open pull requests, and what was asked for again."""
        heads = self._repository.heads()
        for branch in (MAIN, *(pull.branch for pull in self._github.pulls if not pull.merged_at)):
            if heads.get(branch) and heads[branch] not in self._seen:
                self._seen.add(heads[branch])
                self.runs.append(Run(len(self.runs) + 1, branch, heads[branch]))
        waiting = [run for run in self.runs if run.passed is None]
        for run in waiting:
            self._build(run)
        return bool(waiting)

    def _build(self, run: Run) -> None:
        made_up = run.sha in self.flaky and run.attempt == 1
        run.passed, run.log = (False, _FLAKE) if made_up else self._repository.run(run.sha, TESTS)
        pulls = [pull for pull in self._github.pulls if pull.branch == run.branch]
        lines = run.log.splitlines() or [""]
        telling = ("Ran ",) if run.passed else ("AssertionError", "##[error]")
        gist = next((line for line in lines if line.startswith(telling)), lines[-1]).removeprefix("##[error]")
        again = f" on attempt {run.attempt}" if run.attempt > 1 else ""
        verdict = f"green{again}: {gist.partition(' in ')[0].lower()}" if run.passed else f"RED{again}: {gist}"
        place, remark = pulls[0].place if pulls else run.branch, " (a made-up log)" if made_up else ""
        self._transcript.add(place, "CI", verdict + remark, "green" if run.passed else "red")
        shaped = {
            "id": run.id, "name": "Tests", "run_attempt": run.attempt, "conclusion": _conclusion(run), "updated_at": now(),
            "head_branch": run.branch, "head_sha": run.sha,
            "pull_requests": [{"number": pull.number, "head": {"ref": pull.branch}} for pull in pulls],
        }  # fmt: skip
        self._github.send("workflow_run", "github-actions[bot]", {"action": "completed", "workflow_run": shaped})

    def _jobs(self, _: Json, run_id: str) -> Json:
        run = self.runs[int(run_id) - 1]
        return {"jobs": [{"id": run.id, "name": "unittest", "conclusion": _conclusion(run)}]}

    def _rerun(self, _: Json, run_id: str) -> Json:
        run = self.runs[int(run_id) - 1]
        run.attempt, run.passed = run.attempt + 1, None
        return {}


def _conclusion(run: Run) -> str | None:
    return {True: "success", False: "failure", None: None}[run.passed]
