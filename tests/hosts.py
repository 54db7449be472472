"""Several daemons over one PostgreSQL and one Redis, each with a data folder and perhaps a network of its own."""

import contextlib
import shutil
from urllib.parse import urlsplit

import psutil
from psycopg.conninfo import conninfo_to_dict

from spola.daemon.embedded import Embedded
from tests.forked import Forked
from tests.hosts_network import Network
from tests.world import is_alive, toml, until


def part_of(daemon, name):
    """The process of one of this daemon's parts, such as `router` or `worker-0`, if it is up."""
    with contextlib.suppress(psutil.NoSuchProcess):
        children = psutil.Process(daemon.pid).children()
        return next((child for child in children if child.name() == f"spola-{name}" and is_alive(child)), None)


class Host:
    def __init__(self, world, name, roles, store, cable=None):
        self.home, self.cable, self._log = world.folder / name, cable, world.folder / f"{name}.log"
        self.home.mkdir()
        settings = world.settings | {"store": store}
        (self.home / "spola.toml").write_text("\n".join(f"{key} = {toml(value)}" for key, value in settings.items()))
        arguments, env = ["up", *(f"--role={role}" for role in roles)], world.env | {"SPOLA_HOME": str(self.home)}
        self._log.touch()
        self.daemon = Forked(arguments, env, self.home, self._log, self._log, cable and cable.namespace)

    @property
    def log(self):
        return self._log.read_text()

    def processes(self):
        root = psutil.Process(self.daemon.pid)
        return [root, *root.children(recursive=True)]

    def destroy(self):
        """The machine is gone: its connections are never closed, its processes are killed and its disk is wiped."""
        if self.cable:
            self.cable.cut()
        processes = self.processes()
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with contextlib.suppress(psutil.NoSuchProcess):
                    act(process)
        self.daemon.wait()
        until(lambda: shutil.rmtree(self.home, ignore_errors=True) or not self.home.exists())


class Cluster(contextlib.ExitStack):
    """The world lends its doubles and its store, and runs no daemon itself."""

    def __init__(self, world):
        super().__init__()
        self.hosts, self._world, self._network = [], world, None
        self.servers = servers = self.enter_context(Embedded(world.home))
        servers.ensure_redis()
        if not world.settings["store"]:
            servers.ensure_postgres()
        self._store = {"database_url": servers.database_url, "redis_url": servers.redis_url} | world.settings["store"]

    def start(self, name, *roles, isolated=False):
        """Returns once each of its roles has a heartbeat. An `isolated` host has a network namespace to itself."""
        store, cable = self.plug_in() if isolated else (self._store, None)
        beating = "select node || role from parts"
        known = set(self._world.sql(beating)) if self.hosts else set()
        self.hosts.append(host := Host(self._world, name, roles, store, cable))
        self.callback(lambda: host.daemon.poll() is None and host.destroy())

        def logged():
            assert host.daemon.poll() is None, host.log
            return "Spola is starting" in host.log

        until(logged, 120)
        until(lambda: len(set(self._world.sql(beating)) - known) == len(roles))
        return host

    def plug_in(self):
        """A new namespace's cable, and the store's addresses as seen from there."""
        database = conninfo_to_dict(self._store["database_url"])
        if self._network is None:
            doubles = [urlsplit(double.url).port for double in self._world.doubles]
            services = {port: ("127.0.0.1", port) for port in doubles}
            services |= {5432: f"{database['host']}/.s.PGSQL.5432", 6379: urlsplit(self._store["redis_url"]).path}
            self._network = self.enter_context(Network(services))
        urls = {"database_url": f"postgresql://spola@127.0.0.1/{database['dbname']}", "redis_url": "redis://127.0.0.1"}
        return urls, self._network.plug_in()
