import httpx

from integrations.base import Integration
from ports.errors import ServiceError
from ports.forge import Forge, Pull, Remote

from .settings import Anvil


class AnvilForge(Forge):
    def __init__(self, settings):
        self._http = httpx.Client(base_url=settings.url, verify=False)

    def _call(self, verb, path, **given):
        try:
            return self._http.request(verb, path, **given).raise_for_status().json()
        except httpx.HTTPError as error:
            refused = isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error
            raise ServiceError(f"Anvil: {error}", permanent=refused) from None

    def remote(self, repo):
        return Remote(**self._call("GET", "/repo", params={"name": repo}))

    def open_pull(self, repo, branch, base, title, body):
        change = self._call("PUT", "/changes", json={"branch": branch, "base": base, "title": title, "body": body})
        return Pull(change["number"], change["url"])


class AnvilIntegration(Integration):
    def forge(self, settings):
        return AnvilForge(settings.table(Anvil))


INTEGRATION = AnvilIntegration()
