import shutil
import threading

from ports.forge import Remote
from tests.repos import commit, git, make_repo
from work.spaces.mirrors import OUTGOING_REF, Mirror


def mirrored(tmp_path):
    source = make_repo(tmp_path / "shop")
    mirror, remote = Mirror(tmp_path / "home", "acme", "acme/shop"), Remote(str(source), "main", public=False)
    mirror.fetch(remote)
    return source, mirror, remote


def objects_in(pack, folder):
    git(folder.parent, "init", "-q", "--bare", folder.name)
    for file in pack.files:
        shutil.copy(file, folder / "objects" / "pack")
    return git(folder, "cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split()


def test_whoever_fetches_gets_what_was_pushed_before_they_asked(tmp_path):
    source, mirror, remote = mirrored(tmp_path)
    for number in range(3):
        commit(source, {"note": str(number)})
        seen = []
        threads = [
            threading.Thread(target=lambda seen=seen: (mirror.fetch(remote), seen.append(mirror.head("main"))))
            for _ in range(5)
        ]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        assert seen == [git(source, "rev-parse", "HEAD").strip()] * 5


def test_a_pack_holds_no_workers_unpublished_commit(tmp_path):
    source, mirror, _ = mirrored(tmp_path)
    published = git(source, "rev-parse", "HEAD").strip()
    commit(source, {"secret": "unpublished"})
    git(source, "update-ref", OUTGOING_REF, "HEAD")
    git(source, "bundle", "create", "-q", str(tmp_path / "bundle"), OUTGOING_REF)
    unpublished = mirror.receive(tmp_path / "bundle", "wrk_1")
    with mirror.packed() as pack:
        held = objects_in(pack, tmp_path / "clone")
    assert (pack.refs, published in held, unpublished in held) == ({"refs/heads/main": published}, True, False)


def test_an_old_pack_stays_while_it_is_read_and_then_goes(tmp_path):
    source, mirror, remote = mirrored(tmp_path)

    def newest(text):
        commit(source, {"note": text})
        mirror.fetch(remote)
        with mirror.packed() as pack:
            return pack

    with mirror.packed() as first:
        second = newest("second")
        assert [file.exists() for file in first.files] == [True, True]
    third = newest("third")
    assert [pack.files[0].exists() for pack in (first, second, third)] == [False, False, True]
