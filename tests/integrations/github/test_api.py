"""Against the GitHub double. The `world` fixture also holds every exchange to GitHub's OpenAPI description."""

import io

import pytest

from config.settings import Workspace
from integrations.github.api import GitHubApi
from integrations.github.forge import GitHubForge
from integrations.github.settings import GitHub
from integrations.github.webhooks import parse
from ports.errors import ServiceError
from store.git import GitError
from tests.deliveries import delivery
from tests.doubles.descriptions import github_mismatches
from tests.doubles.github import FINE_GRAINED, REPO
from tests.doubles.server import Response, once
from tests.repos import commit, git
from work.spaces.mirrors import Spaces, _translated


@pytest.fixture
def api(world):
    commit(world.source, {"new.txt": "new"})
    git(world.source, "push", "-q", world.github.remote, "main:spola/x")
    return GitHubApi(GitHub(**world.github.settings(as_app=True)))


def test_the_double_agrees_with_the_description_and_the_check_can_fail(shared, world, api):
    assert GitHubForge(api).open_pull(REPO, "spola/x", "main", "First", "body") == GitHubForge(api).open_pull(
        REPO, "spola/x", "main", "Second", "body"
    )
    assert api.remote(REPO).default_branch == "main"
    assert [pull["title"] for pull in world.github.pulls] == ["Second"]
    assert github_mismatches(shared / "openapi", world.github.exchanges) == []
    request, response = world.github.exchanges[-1]
    assert github_mismatches(shared / "openapi", [(request, Response(response.body | {"private": "yes"}))])


def test_a_post_is_never_repeated_behind_our_back(world, api):
    world.github.before = lambda request: (
        Response({}, 502) if request.method == "POST" and "pulls" in request.path else None
    )
    with pytest.raises(ServiceError) as failure:
        GitHubForge(api).open_pull(REPO, "spola/x", "main", "t", "b")
    assert not failure.value.permanent
    assert sum(request.method == "POST" and "pulls" in request.path for request in world.github.log) == 1


@pytest.mark.parametrize(
    ("status", "message", "headers", "permanent", "wait"),
    [
        (403, "You have exceeded a secondary rate limit", {}, False, 60),
        (429, "Slow down", {"Retry-After": "7"}, False, 7),
        (422, "was submitted too quickly", {}, False, 60),
        (403, "Resource not accessible by integration", {}, True, 0),
        (404, "Not Found", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "9999999999"}, True, 0),
        (307, "Moved Permanently", {"Location": "/repositories/1"}, True, 0),
    ],
)
def test_limits_pass_and_refusals_last(world, api, status, message, headers, permanent, wait):
    world.github.before = once(
        lambda request: request.path.endswith(REPO), lambda: Response({"message": message}, status, headers)
    )
    with pytest.raises(ServiceError, match=message) as failure:
        api.remote(REPO)
    assert (failure.value.permanent, failure.value.retry_after) == (permanent, wait)


def test_a_repository_without_drafts_gets_a_plain_pull_request(world, api):
    refusal = Response({"message": "Draft pull requests are not supported in this repository."}, 422)
    world.github.before = lambda request: refusal if b'"draft"' in request.body else None
    GitHubForge(api).open_pull(REPO, "spola/x", "main", "t", "b")
    assert [pull["draft"] for pull in world.github.pulls] == [False]


def test_a_wrong_address_is_named(world, api):
    for answer in (Response(b"<html>Sign in</html>"), Response(b"", 301, {"Location": "https://127.0.0.1:9/"})):
        world.github.before = lambda request, answer=answer: answer
        with pytest.raises(ServiceError, match=r"check github\.api_url"):
            api.remote(REPO)


def test_a_log_that_has_not_reached_its_host_passes_and_one_that_is_gone_lasts(world, api):
    run = world.github.add(world.github.runs, log="the log")
    api.save_log(REPO, run["id"], log := io.BytesIO(), 100)
    assert log.getvalue() == b"the log"
    world.github.log_host.before = lambda request: Response(b"BlobNotFound", 404)
    for job_id, permanent in ((run["id"], False), (1, True)):
        with pytest.raises(ServiceError, match="404") as failure:
            api.save_log(REPO, job_id, log, 100)
        assert failure.value.permanent == permanent


def test_a_pull_request_notifies_nobody_and_a_fault_of_githubs_is_no_refusal(world, api):
    spaces = Spaces(world.home, "acme", Workspace(**world.workspace), {"github": GitHubForge(api)})
    words = {"title": "For @acme/everyone", "body": "Ask @maintainer about `@cache`."}
    payload = {"repo": REPO, "branch": "spola/x", "base": "main", "sha": "", "invited": False} | words
    spaces.publish(delivery(saved={"pushed": "already"}), payload, bytes)
    (pull,) = world.github.pulls
    assert (pull["title"], pull["body"]) == ("For @\u200bacme/everyone", "Ask @\u200bmaintainer about `@cache`.")

    said = "! [remote rejected] abc -> spola/x ({})"
    reasons = ("Internal Server Error", "protected branch hook declined")
    assert [_translated(REPO, GitError(said.format(why))).permanent for why in reasons] == [False, True]


def test_a_build_is_not_filed_under_a_pull_request_of_somebodys_fork(world):
    def pull(number, into):
        return {"number": number, "head": {"ref": "next", "repo": {"id": 1}}, "base": {"repo": {"id": into}}}

    run = {"id": 1, "conclusion": "failure", "head_branch": "next", "head_sha": "abc"}
    run["pull_requests"] = [pull(7, into=2), pull(8, into=1)]
    arrival = parse("workflow_run", {"action": "completed", "workflow_run": run, "repository": world.github.repository})
    assert arrival.place.address["number"] == 8


def publish(world, api):
    """Publishes the commit of `spola/x` on a new branch."""
    spaces = Spaces(world.home, "acme", Workspace(**world.workspace), {"github": GitHubForge(api)})
    spaces.sync(REPO)
    payload = {"repo": REPO, "branch": "spola/y", "base": "main", "sha": world.github.head("spola/x"), "invited": False}
    return spaces.publish(delivery(), payload | {"title": "t", "body": "b"}, bytes)


WORKFLOW = "refusing to allow a {} to create or update workflow `.github/workflows/ci.yml` without `workflow` scope"
UNSIGNED = (
    "error: GH013: Repository rule violations found\n- Commits must have verified signatures.\n" + "a1b2c3\n" * 200
)


@pytest.mark.parametrize(
    ("identity", "words", "remedy"),
    [
        (None, WORKFLOW.format("GitHub App"), "App's page Permissions & events.*Workflows"),
        ({}, WORKFLOW.format("Personal Access Token"), "add the scope `workflow`"),
        ({"token": FINE_GRAINED}, WORKFLOW.format("Personal Access Token"), "token's page.*permission Workflows"),
        (None, UNSIGNED, "add the App to the ruleset's bypass list.*--gpg-sign origin/main"),
    ],
    ids=["app", "classic token", "fine-grained token", "signatures"],
)
def test_v5_a_refused_push_ends_with_its_remedy(world, api, identity, words, remedy):
    api = api if identity is None else GitHubApi(GitHub(**world.github.settings() | identity))
    refused_token = api.token(REPO)
    world.github.refuse_pushes(words)
    with pytest.raises(ServiceError, match=remedy) as failure:
        publish(world, api)
    assert failure.value.permanent
    assert (api.token(REPO) != refused_token) == (identity is None)


def test_v5_a_pull_request_says_how_to_merge_it_into_a_branch_that_requires_signatures(world, api):
    world.github.rules = ["pull_request", "required_signatures"]
    publish(world, api)
    assert "git rebase --force-rebase --gpg-sign origin/main" in world.github.pulls[0]["body"]


def test_d8_an_edit_of_a_reviews_body_is_an_edit_of_that_review(world):
    review = {"id": 5, "state": "commented", "body": "Less", "user": {"login": "colleague"}}
    around = {"review": review, "pull_request": {"number": 1}, "repository": world.github.repository}
    first = parse("pull_request_review", around | {"action": "submitted"}).event
    edit = parse("pull_request_review", around | {"action": "edited", "changes": {"body": {"from": "More"}}}).event
    assert (edit.kind, edit.ref) == ("edit", first.ref) and edit.key != first.key
    assert parse("pull_request_review", around | {"action": "edited", "changes": {}}) is None
