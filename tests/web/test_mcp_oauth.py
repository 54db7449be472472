"""The guards of the MCP routes: keys, Host and Origin, and each step of OAuth."""

import base64
import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit

import pytest
from starlette.testclient import TestClient

from config.load import load
from spola.control.access import sign_in
from spola.web.console.visitors import cookie_name
from spola.web.mcp.app import create_app
from store.access import keys, members
from tests.console.visiting import front_for

URL, BACK, VERIFIER = "https://spola.test", "http://127.0.0.1:5000/back", "v" * 50
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")


class Site(TestClient):
    """The routes in process: no request leaves it."""

    def __init__(self, database, folder, url):
        settings = (
            f'[server]\npublic_url = "{url}"\n[memory]\nembeddings = "none"\n[workspaces.rival]\n[workspaces.acme]'
        )
        (folder / "spola.toml").write_text(settings)
        self.front = front_for(load(home=folder, environ={}), database)
        super().__init__(create_app(self.front), url, follow_redirects=False)
        with database.tx("acme") as tx:
            self.member = members.add(tx, "ann", "member")
            self.key, self.secret = keys.create(tx, "laptop", ["mcp"], self.member.id)

    def ping(self, token, **headers):
        headers |= {"Accept": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        return self.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "ping"}, headers=headers)

    def register(self, name="Editor", uris=(BACK,)):
        response = self.post("/oauth/register", json={"client_name": name, "redirect_uris": list(uris)})
        self.id = response.json()["client_id"] if response.is_success else None
        return response

    def authorize(self, **changes):
        query = {"client_id": self.id, "response_type": "code", "code_challenge": CHALLENGE, "redirect_uri": BACK}
        return self.get("/oauth/authorize", params=query | {"state": "s", "resource": f"{URL}/mcp"} | changes)

    def code(self):
        return told(self.post(self.authorize().headers["location"], data={"key": self.secret}))["code"]

    def exchange(self, code, **changes):
        form = {
            "grant_type": "authorization_code",
            "client_id": self.id,
            "redirect_uri": BACK,
            "code_verifier": VERIFIER,
        }
        return self.post("/oauth/token", data=form | {"code": code} | changes).json()

    def refresh(self, tokens, **more):
        form = {"grant_type": "refresh_token", "client_id": self.id, "refresh_token": tokens["refresh_token"]}
        return self.post("/oauth/token", data=form | more).json()

    def admits(self, tokens):
        return {200: True, 401: False}[self.ping(tokens["access_token"]).status_code]


def told(response):
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


@pytest.fixture
def site(database, tmp_path):
    with Site(database, tmp_path, URL) as opened:
        opened.register()
        yield opened


def test_only_a_live_key_of_the_scope_gets_in_and_only_at_our_own_address(site, database):
    with database.tx("acme") as tx:
        _, hooks = keys.create(tx, "ci", ["hooks"])
    for token in (None, "wrong"):
        refused = site.ping(token)
        assert refused.status_code == 401
        address = re.search(r'resource_metadata="(.*?)"', refused.headers["www-authenticate"])[1]
        assert site.get(address).json()["resource"] == f"{URL}/mcp"
    assert site.get("/.well-known/oauth-authorization-server").json()["issuer"] == URL
    assert site.ping(hooks).status_code == 403
    headers = [
        {},
        {"Origin": URL},
        {"Host": "localhost:8420"},
        {"Host": "other.test"},
        {"Origin": "https://other.test"},
    ]
    assert [site.ping(site.secret, **more).status_code for more in headers] == [200, 200, 200, 421, 403]
    tokens = site.exchange(site.code())
    assert site.admits(tokens)
    with database.tx("acme") as tx:
        keys.revoke(tx, site.key.id)
    assert site.ping(site.secret).status_code == 401 and not site.admits(tokens)


def test_codes_and_refresh_tokens_work_once_and_for_their_own_client(site, database):
    code, own = site.code(), site.id
    assert site.exchange(code, code_verifier="w" * 50)["error"] == "invalid_grant"
    assert site.exchange(code, redirect_uri=f"{BACK}2")["error"] == "invalid_request"
    assert site.exchange(code, resource="https://other.test/mcp")["error"] == "invalid_target"
    assert site.exchange(code, client_id=site.register().json()["client_id"])["error"] == "invalid_grant"
    site.id = own
    first = site.exchange(code)
    assert [site.ping(token).status_code for token in (code, first["refresh_token"])] == [401, 401]
    assert site.admits(first) and site.exchange(code)["error"] == "invalid_grant" and not site.admits(first)

    second = site.refresh(first := site.exchange(site.code()))
    with database.tx("acme") as tx:
        tx.run("update oauth_tokens set spent_at = spent_at - interval '6 minutes'")
    assert site.admits(second) and site.refresh(first)["error"] == "invalid_grant" and not site.admits(second)

    third = site.exchange(site.code())
    with database.tx("acme") as tx:
        stored = str(
            tx.values("select cast(t as text) from oauth_tokens t union all select cast(k as text) from keys k")
        )
        tx.run("update oauth_tokens set expires_at = now() where kind = 'access'")
    assert "spola_key_" not in stored
    fourth = site.refresh(third)
    assert not site.admits(third) and site.admits(fourth)
    site.post("/oauth/revoke", data={"client_id": site.id, "token": fourth["refresh_token"]})
    assert not site.admits(fourth) and site.refresh(fourth)["error"] == "invalid_grant"


def test_v6_a_client_stays_signed_in_when_it_asks_for_other_scopes_or_refreshes_from_several_windows(site):
    consent = site.authorize(scope="mcp offline_access").headers["location"]
    tokens = site.exchange(told(site.post(consent, data={"key": site.secret}))["code"])
    for scope in ("mcp offline_access", "offline_access", "openid profile mcp"):
        tokens = site.refresh(tokens, scope=scope)
        assert tokens["scope"] == "mcp"
    with ThreadPoolExecutor(4) as windows:
        answers = list(windows.map(site.refresh, [tokens] * 4))
    assert all(site.admits(answer) and site.admits(site.refresh(answer)) for answer in answers)


def test_registration_and_authorization_refuse_what_could_send_a_code_astray(site):
    assert told(site.authorize(resource="http://localhost:9999/mcp"))["error"] == "invalid_target"
    assert told(site.authorize(code_challenge_method="plain"))["error"] == "invalid_request"
    assert "/oauth/consent?" in site.authorize(redirect_uri="http://127.0.0.1:6000/back").headers["location"]
    for change in ({"redirect_uri": "https://other.test/back"}, {"client_id": "é"}, {"client_id": "e30"}):
        assert site.authorize(**change).status_code == 400
    many = [f"https://app.test/{number}" for number in range(100)]
    for uris in (["javascript:alert(1)"], ["http://app.test/back"], ["https://app.test/#x"], many):
        assert site.register(uris=uris).status_code == 400
    site.register(uris=["https://app.test/back"])
    assert site.authorize(redirect_uri="https://app.test/back", code_challenge="short").status_code == 400


def test_the_consent_page_shows_text_and_takes_only_its_own_forms(site, database):
    site.register("<script>Editor\u202e")
    address, config = site.authorize().headers["location"], site.front.config
    page = site.get(address)
    assert "&lt;script&gt;Editor</bdi>" in page.text and "<strong>127.0.0.1</strong>" in page.text
    assert "/sign-in?next=%2Foauth%2Fconsent" in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert site.get(address.replace("127.0.0.1", "other.test")).status_code == 400
    assert told(site.post(address, data={"deny": "deny"})) == {"error": "access_denied", "state": "s", "iss": URL}

    link = sign_in.link_for_member(database, config, "acme", "ann", "test")
    site.cookies[cookie_name(site.front)] = sign_in.with_link(database, config, link.rpartition("/")[2])
    form = {"token": re.search(r'name="token" value="(\w+)"', site.get(address).text)[1], "workspace": "acme"}
    for data, headers in [
        ({"key": "wrong"}, {}),
        ({"key": site.secret}, {"Origin": "http://127.0.0.1:9999"}),
        (form, {"Sec-Fetch-Site": "cross-site"}),
        (form | {"token": "guessed"}, {}),
        (form | {"workspace": "rival"}, {}),
    ]:
        assert site.post(address, data=data, headers=headers).status_code == 403
    tokens = site.exchange(told(site.post(address, data=form, headers={"Origin": URL}))["code"])
    assert site.admits(tokens)
    with database.tx("acme") as tx:
        members.remove(tx, site.member)
    assert not site.admits(tokens)


def test_over_plain_http_keys_work_and_oauth_says_why_it_is_off(database, tmp_path):
    with Site(database, tmp_path, "http://spola.test") as site:
        assert (site.ping(site.secret).status_code, site.ping(None).status_code) == (200, 401)
        assert "https://" in site.register().json()["error"]
