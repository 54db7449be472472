"""Signing in by link and by OIDC, and for how long that holds."""

import contextlib

import httpx
import pytest
from joserfc.jwk import ECKey

from spola.control.access import sign_in
from spola.control.explain.why import explain
from store import outbox
from store.access import members
from store.access.members import Forbidden
from tests.console.scenery import hear, start
from tests.doubles.oidc import CLIENT, SECRET, Provider
from tests.doubles.slack import SlackDouble
from work import people


def who(browser):
    return browser.open().words(".me p")


def test_a_link_works_once_and_leads_to_where_the_person_was_going(site):
    browser, link = site.stranger(), site.link()
    assert browser.open("triggers?q=a+b").words("h1") == "Sign in"
    browser.head(link)
    browser.get(link, headers={"user-agent": "Slackbot-LinkExpanding 1.0"})
    arrived = browser.get(link)
    assert arrived.url.raw_path == b"/w/acme/triggers?q=a+b" and who(browser) == "Ada admin"
    assert "HttpOnly" in (cookie := arrived.history[0].headers["set-cookie"]) and "SameSite=lax" in cookie
    assert "has been used" in site.stranger().open(link).words()

    secret = browser.cookies["spola_session_8420"]
    stored = str(site.sql("select cast(s as text) from sign_ins s"))
    assert secret not in stored and link[-64:] not in stored
    assert site.stranger().open(f"/sign-in/link/{secret}").status == 403
    for elsewhere in ("//other.test", "/\\other.test", "https://other.test", "/\t/other.test"):
        assert browser.get("/sign-in", params={"next": elsewhere}, follow_redirects=False).headers["location"] == "/"

    browser.open().press("Sign out")
    browser.cookies.set("spola_session_8420", secret)
    assert browser.open().words("h1") == "Sign in"


def test_links_and_sessions_expire_and_follow_the_members_role(site):
    site.restart(console={"session": "2h", "banner": "Staging."}, server={"public_url": "https://spola.test"})
    browser, link = site.browser(), site.link()
    assert [cookie.name for cookie in browser.cookies.jar if cookie.secure] == ["__Host-spola_session"]
    assert site.sql("select round(extract(epoch from expires_at - now()) / 900) from sign_ins order by 1") == [1, 8]
    with site.tx() as tx:
        members.set_role(tx, members.get(tx, "Ada"), "viewer")
    page = browser.open()
    assert (who(browser), page.words("#banner")) == ("Ada viewer", "Staging.")

    site.sql("update sign_ins set expires_at = now() returning 1")
    assert (browser.open().words("h1"), site.stranger().open(link).status) == ("Sign in", 403)
    assert "nothing was done" in page.press("Sign out").words()

    browser = site.browser()
    with site.tx() as tx:
        members.remove(tx, members.get(tx, "Ada"))
    assert browser.open().words("h1") == "Sign in"


@pytest.fixture
def slack(site, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with contextlib.closing(SlackDouble()) as double:
        site.restart(workspaces={"acme": {"slack": double.settings}, "rival": {}})
        yield double


def test_the_operator_and_someone_from_slack_see_the_teams_and_their_own(site, slack):
    with site.tx() as tx:
        asked = hear(tx, "console", "Kim", "U0MEMBER", "private:slack:DKIM")
        in_channel = hear(tx, "console", "Kim", "U0MEMBER")
        for request, title in (
            (asked, "own"),
            (in_channel, "team"),
            (hear(tx, "x", audience="private:cli"), "terminal"),
        ):
            start(tx, request, title)
        link = sign_in.link_for_chat(tx, site.config, people.of_trigger(tx, asked, admin=True))
        outbox.add(tx, "say", "link", asked, {"text": link, "secret": True})
        assert link not in str(explain(tx, asked.id))
        with pytest.raises(Forbidden, match="direct message"):
            sign_in.link_for_chat(tx, site.config, people.of_trigger(tx, in_channel))
    kim, operator = site.stranger(), site.stranger()
    assert sorted(kim.open(link).words("#live .name").split()) == ["own", "team"]
    dm = kim.open(f"triggers/{asked.id}")
    assert (dm.status, link in dm.response.text) == (200, False)
    assert (who(kim), kim.open("/w/rival/").status) == ("Kim member", 404)
    now = operator.open(sign_in.link_for_operator(site.database, site.config, "root"))
    assert sorted(now.words("#live .name").split()) == ["team", "terminal"]
    assert now.follow("rival").words(".me p") == "root owner"


def test_someone_known_only_from_slack_is_signed_out_when_they_leave_it(site, slack):
    with site.tx() as tx:
        asked = hear(tx, "console", "Kim", "U0MEMBER", "private:slack:DKIM")
        link = sign_in.link_for_chat(tx, site.config, people.of_trigger(tx, asked))
    kim = site.stranger()
    assert kim.open(link).words(".me p") == "Kim member"
    for has_left, path in ((False, "/w/acme/"), (True, "/sign-in")):
        slack.users["U0MEMBER"]["deleted"] = has_left
        site.restart()  # Slack's answers are kept for two minutes.
        (browser := site.stranger()).cookies.update(kim.cookies)
        assert browser.get("/").url.path == path


@pytest.fixture
def provider(site, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    double = Provider()
    site.restart(console={"oidc": {"issuer": double.url, "client_id": CLIENT, "client_secret": SECRET}})
    with site.tx() as tx:
        members.link(tx, members.add(tx, "Ada", "admin"), "email:ada@example.com")
    yield double
    double.close()
    assert double.violations == []


def way_back(browser):
    there = browser.get("/sign-in/oidc", follow_redirects=False).headers["location"]
    return httpx.get(there, trust_env=False, verify=False).headers["location"]


def test_oidc_admits_a_members_verified_address_and_nothing_less(site, provider):
    sound = {"email": "Ada@Example.com", "email_verified": True}
    for claims, why in (
        ({"email_verified": False}, "not verified"),
        ({"email": "lin@example.com"}, "no member's address"),
        ({"nonce": "another"}, "nonce"),
        ({"aud": "another"}, "aud"),
        ({"iss": "https://other.test"}, "iss"),
        ({"exp": 1}, "expired"),
    ):
        provider.claims, browser = sound | claims, site.stranger()
        page = browser.open(way_back(browser))
        assert (page.status, why in page.words("[role=alert]")) == (403, True), claims
    provider.claims, provider.signing_key = sound, ECKey.generate_key("P-256")
    assert "signature" in browser.open(way_back(browser)).words("[role=alert]")
    provider.signing_key = provider.key
    assert "not begun in this browser" in browser.open(way_back(site.stranger())).words()
    assert site.sql("select digest from sign_ins") == []

    assert "Continue with single sign-on" in browser.open("usage").words()
    assert browser.open(way_back(browser)).words("h1") == "Usage" and who(browser) == "Ada admin"
    provider.claims, provider.userinfo, browser = {}, sound, site.stranger()
    assert browser.open(way_back(browser)).words(".me p") == "Ada admin"


def test_d3_strangers_who_begin_to_sign_in_cost_the_provider_one_request(site, provider):
    asked, handle = [], provider.handle
    provider.handle = lambda request: asked.append(request.path) or handle(request)
    assert {site.stranger().get("/sign-in/oidc", follow_redirects=False).status_code for _ in range(4)} == {303}
    assert asked == ["/.well-known/openid-configuration"]
