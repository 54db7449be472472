"""Against the GitHub double. The `world` fixture also holds every exchange to GitHub's OpenAPI description."""

import pytest

from config.settings import GitHub
from connectors.errors import ServiceError
from connectors.github.api import GitHubApi
from tests.doubles.descriptions import github_mismatches
from tests.doubles.github import REPO
from tests.doubles.server import Response, once
from tests.repos import commit, git


@pytest.fixture
def api(world):
    commit(world.source, {"new.txt": "new"})
    git(world.source, "push", "-q", world.github.remote, "main:spola/x")
    return GitHubApi(GitHub(**world.github.settings(as_app=True)))


def test_the_double_agrees_with_the_description_and_the_check_can_fail(shared, world, api):
    assert api.ensure_pull(REPO, "spola/x", "main", "First", "body") == api.ensure_pull(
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
        api.ensure_pull(REPO, "spola/x", "main", "t", "b")
    assert not failure.value.lasting
    assert sum(request.method == "POST" and "pulls" in request.path for request in world.github.log) == 1


@pytest.mark.parametrize(
    ("status", "message", "headers", "lasting", "wait"),
    [
        (403, "You have exceeded a secondary rate limit", {}, False, 60),
        (429, "Slow down", {"Retry-After": "7"}, False, 7),
        (403, "Resource not accessible by integration", {}, True, 0),
    ],
)
def test_limits_pass_and_refusals_last(world, api, status, message, headers, lasting, wait):
    world.github.before = once(
        lambda request: request.path.endswith(REPO), lambda: Response({"message": message}, status, headers)
    )
    with pytest.raises(ServiceError, match=message) as failure:
        api.remote(REPO)
    assert (failure.value.lasting, failure.value.retry_after) == (lasting, wait)


def test_a_repository_without_drafts_gets_a_plain_pull_request(world, api):
    refusal = Response({"message": "Draft pull requests are not supported in this repository."}, 422)
    world.github.before = lambda request: refusal if b'"draft"' in request.body else None
    api.ensure_pull(REPO, "spola/x", "main", "t", "b")
    assert [pull["draft"] for pull in world.github.pulls] == [False]
