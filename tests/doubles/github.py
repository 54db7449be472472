"""A test double of GitHub's REST API, with real git behind it, served over HTTP to those with a valid token."""

import base64
import os
import re
import secrets
import subprocess
from datetime import UTC, datetime, timedelta
from functools import cache

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.doubles import github_shapes as shapes
from tests.doubles.server import Double, Response
from tests.repos import git

REPO, TOKEN = "acme/shop", "ghp_tokenofthetestdouble0000000000"


@cache
def app_key():
    return rsa.generate_private_key(65537, 2048)


def problem(status, message, *errors):
    details = [{"resource": "PullRequest", "code": "custom", "message": error} for error in errors]
    return Response(
        {"message": message, "documentation_url": "https://docs.github.com/rest", "errors": details}, status
    )


class GitHubDouble(Double):
    def __init__(self, folder, source):
        super().__init__()
        self.root, self.remote = folder, folder / f"{REPO}.git"
        self.remote.parent.mkdir(parents=True)
        git(folder, "clone", "-q", "--bare", source, self.remote)
        self.private = True
        self.pulls = []
        self.tokens = {TOKEN}
        self.issues_tokens = True
        self.exchanges = []
        self.routes = [
            ("GET", "", self._repository),
            ("GET", "/pulls", self._list_pulls),
            ("POST", "/pulls", self._create_pull),
            ("PATCH", r"/pulls/(\d+)", self._update_pull),
        ]

    def settings(self, as_app=False):
        key = app_key().private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        identity = {"app_id": 1, "private_key": key.decode()} if as_app else {"token": TOKEN}
        return {"api_url": self.url, "repos": [REPO], **identity}

    def branches(self):
        return git(self.remote, "for-each-ref", "--format=%(refname:short)", "refs/heads/spola").split()

    def handle(self, request):
        if request.path.startswith("/git/"):
            return self._git(request)
        response = self._api(request)
        self.exchanges.append((request, response))
        return response

    def _api(self, request):
        credential = request.headers.get("authorization", "").partition(" ")[2]
        if request.path.startswith("/app") or request.path.endswith("/installation"):
            jwt.decode(credential, app_key().public_key(), ["RS256"], issuer="1")
            return self._as_app(request) if self.issues_tokens else problem(401, "Bad credentials")
        if credential not in self.tokens:
            return problem(401, "Bad credentials")
        for method, pattern, handler in self.routes:
            if method == request.method and (match := re.fullmatch(f"/repos/{REPO}{pattern}", request.path)):
                return handler(request, *match.groups())
        return problem(404, "Not Found")

    def _as_app(self, request):
        if request.method == "GET":
            return Response(shapes.installation(self.url))
        self.tokens.add(token := f"ghs_1_{secrets.token_hex(30)}")
        return Response(
            {"token": token, "expires_at": f"{datetime.now(UTC) + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}"}, 201
        )

    def _repository(self, _request=None):
        return Response(shapes.repository(self.url, REPO, self.private))

    def shaped(self, record):
        shas = {f"{end}_sha": git(self.remote, "rev-parse", record[end]) for end in ("head", "base")}
        return shapes.pull(self.url, self._repository().body, record | shas)

    def _list_pulls(self, request):
        head, state = request.query.get("head"), request.query.get("state", "open")
        return Response(
            [self.shaped(p) for p in self.pulls if state in ("all", p["state"]) and head in (None, f"acme:{p['head']}")]
        )

    def _create_pull(self, request):
        given = request.data
        if any(pull["head"] == given["head"] and pull["state"] == "open" for pull in self.pulls):
            return problem(422, "Validation Failed", f"A pull request already exists for acme:{given['head']}.")
        if not git(self.remote, "rev-list", f"{given['base']}..{given['head']}") or len(given["body"]) > 65536:
            return problem(422, "Validation Failed", "No commits between the two, or the body is too long")
        self.pulls.append({"number": len(self.pulls) + 1, "state": "open", "draft": False, **given})
        return Response(self.shaped(self.pulls[-1]), 201)

    def _update_pull(self, request, number):
        self.pulls[int(number) - 1].update(request.data)
        return Response(self.shaped(self.pulls[int(number) - 1]))

    def _git(self, request):
        login = base64.b64decode(request.headers.get("authorization", "").partition(" ")[2]).decode()
        if login.partition(":")[2] not in self.tokens:
            return Response(b"", 401, {"WWW-Authenticate": 'Basic realm="GitHub"'})
        environ = {
            "PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(self.root), "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "spola",
            "REQUEST_METHOD": request.method, "PATH_INFO": request.path.removeprefix("/git"),
            "QUERY_STRING": "&".join(map("=".join, request.query.items())),
            "CONTENT_TYPE": request.headers.get("content-type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("content-encoding", ""),
        }  # fmt: skip
        output = subprocess.run(["git", "http-backend"], input=request.body, env=environ, capture_output=True).stdout
        head, _, body = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return Response(body, int(headers.pop("Status", "200")[:3]), headers)
