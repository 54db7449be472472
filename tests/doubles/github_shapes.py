"""The objects that the GitHub double answers with. A test holds them to GitHub's OpenAPI description."""

WHEN = "2026-01-01T00:00:00Z"


def _links(base, names):
    return {f"{name}_url": f"{base}/{name}" for name in names.split()}


def user(api, login, kind="User"):
    names = "avatar html followers following gists starred subscriptions organizations repos events received_events"
    url = f"{api}/users/{login}"
    return {
        "login": login,
        "id": sum(login.encode()),
        "node_id": "U_1",
        "url": url,
        "gravatar_id": "",
        "type": kind,
        "site_admin": False,
        **_links(url, names),
    }


def repository(api, name, private):
    names = (
        "archive assignees blobs branches collaborators comments commits compare contents contributors deployments "
        "downloads events forks git_commits git_refs git_tags git hooks issue_comment issue_events issues keys labels "
        "languages merges milestones notifications pulls releases ssh stargazers statuses subscribers subscription "
        "svn tags teams trees"
    )
    counts = "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count network_count subscribers_count"
    flags = "fork archived disabled has_issues has_projects has_wiki has_pages has_downloads has_discussions"
    url = f"{api}/repos/{name}"
    return {
        "id": 1, "node_id": "R_1", "name": name.split("/")[1], "full_name": name, "private": private, "url": url,
        "owner": user(api, name.split("/")[0], "Organization"), "default_branch": "main",
        "html_url": f"{api}/{name}", "clone_url": f"{api}/git/{name}.git",
        **_links(url, names), **dict.fromkeys(counts.split(), 0), **dict.fromkeys(flags.split(), False),
        **dict.fromkeys(("description", "homepage", "language", "license", "mirror_url")),
        **dict.fromkeys(("created_at", "updated_at", "pushed_at"), WHEN),
    }  # fmt: skip


def pull(api, repo, record):
    url, number = f"{repo['url']}/pulls/{record['number']}", record["number"]

    def end(ref, sha):
        return {"ref": ref, "sha": sha, "label": f"{repo['owner']['login']}:{ref}", "repo": repo, "user": repo["owner"]}

    relations = ("comments", "commits", "statuses", "html", "issue", "review_comments", "review_comment", "self")
    return {
        "id": number, "node_id": "PR_1", "number": number, "url": url, "html_url": f"{repo['html_url']}/pull/{number}",
        **{key: record[key] for key in ("title", "body", "state", "draft")},
        "head": end(record["head"], record["head_sha"]), "base": end(record["base"], record["base_sha"]),
        "user": user(api, "spola[bot]", "Bot"), "author_association": "NONE", "labels": [], "mergeable_state": "clean",
        "_links": {name: {"href": url} for name in relations}, "created_at": WHEN, "updated_at": WHEN,
        **_links(url, "diff patch issue commits review_comments review_comment comments statuses"),
        **dict.fromkeys(("assignee", "milestone", "closed_at", "merged_at", "merge_commit_sha", "auto_merge", "mergeable", "merged_by")),
        **dict.fromkeys(("locked", "merged", "maintainer_can_modify"), False),
        **dict.fromkeys(("comments", "review_comments", "commits", "additions", "deletions", "changed_files"), 0),
    }  # fmt: skip


def installation(api):
    return {
        "id": 7, "app_id": 1, "app_slug": "spola", "target_id": 1, "target_type": "Organization", "events": [],
        "account": user(api, "acme", "Organization") | {"name": "Acme", "slug": "acme", "created_at": WHEN, "updated_at": WHEN},
        "repository_selection": "selected", "html_url": api,
        "permissions": {"contents": "write", "pull_requests": "write"}, "created_at": WHEN, "updated_at": WHEN,
        **_links(api, "access_tokens repositories"), **dict.fromkeys(("single_file_name", "suspended_by", "suspended_at")),
    }  # fmt: skip
