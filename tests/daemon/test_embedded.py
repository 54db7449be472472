"""The embedded servers, after their processes have died in awkward orders."""

import psutil
import psycopg

from spola.daemon.embedded import Embedded
from tests.world import is_alive


def test_d16_what_a_killed_server_leaves_behind_neither_blocks_the_next_nor_outlives_it(tmp_path):
    (tmp_path / "real").mkdir()
    (home := tmp_path / "link").symlink_to("real")

    def process(pid_file):
        return psutil.Process(int((home / "servers" / pid_file).read_text().split()[0]))

    with Embedded(home) as servers:
        servers.ensure_postgres()
        servers.ensure_redis()
        postgres, unnoted = process("postgresql/postmaster.pid"), process("redis.pid")
        stuck = postgres.children()[0]
        try:
            stuck.suspend()
            postgres.kill()
            postgres.wait()
            (home / "servers/redis.pid").unlink()
            servers.ensure_postgres()
            servers.ensure_redis()
            psycopg.connect(servers.database_url).close()
            assert (is_alive(stuck), is_alive(unnoted)) == (False, False)
        finally:
            for left in filter(is_alive, (stuck, unnoted)):
                left.kill()
        last = [process("postgresql/postmaster.pid"), process("redis.pid")]
    assert not any(map(is_alive, last))
