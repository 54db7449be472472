"""What reaches a branch is what the Worker meant to publish, and the result says what went."""

import random
import re
import string

from tests.repos import commit, git
from tests.workers.desk import desk  # noqa: F401

# ruff: noqa: F811


def made_up(length, seed=0):
    return "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=length))


TOKEN, STRIPE = f"ghp_{made_up(36)}", f"sk_live_{made_up(24)}"
FIX = "echo '# fixed' >>checkout.py"
CONFLICT = """git checkout -qb side; echo a >check.py; git commit -qam Side; git checkout -q -
echo b >check.py; git commit -qam Ours"""


def refusals(at, cases):
    """The cases that were not refused with all of their words. Each starts from the first tree, with a fix in it."""
    wrong = {}
    for script, words in cases.items():
        at.sh("rm -rf ~/first; cp -a . ~/first")
        at.sh(f"{FIX}\n{script}")
        told = at.publish()
        if not (told.startswith("Error:") and all(word in told for word in words)) or at.history():
            wrong[script] = told
            git(at.source, "update-ref", "-d", f"refs/heads/{at.worker.branch}")
        at.sh("find . -mindepth 1 -delete; cp -a ~/first/. .")
    return wrong


def follow(at, told):
    """Runs the first command that a refusal advises."""
    at.sh(re.search(r"`(git [^`]+)`", told)[1])


def test_p1_no_credential_leaves_however_it_is_stored(desk):
    at = desk(space={"env": {"WAREHOUSE": made_up(30, 1), "DB": "postgres://app:correct-horse@db/shop"}})
    cases = {
        "cp check.py .env": [".env"],
        "mkdir api; echo DB_PASSWORD=hunter2 >api/.env.production": ["api/.env.production"],
        "head -c 900 /dev/urandom >'sign ing.p12'": ["sign ing.p12"],
        f"echo 'key = \"{STRIPE}\"  # pragma: allowlist secret' >>check.py": ["check.py", "Stripe"],
        f"echo '* -diff' >.gitattributes; printf '\\0{TOKEN}' >data.bin": ["data.bin"],
        f"echo {TOKEN} | iconv -t utf-16 >notes.txt": ["notes.txt"],
        "echo the-known-secret >a; git add a; git commit -qm A; git rm -q a; git commit -qm B": ["git reset"],
        f"echo {made_up(30, 1)} >licence": ["licence"],
        "echo correct-horse >password": ["password"],
        f"git commit -qam 'Use {TOKEN}'": ["message"],
        f"touch {TOKEN}.txt": ["name"],
        f"{CONFLICT}; git merge side || true; echo {TOKEN} >check.py; git commit -qam Merge": ["check.py"],
    }
    assert refusals(at, cases) == {}


def test_p1_following_the_advice_works_and_words_are_redacted(desk):
    at = desk()
    at.sh(f"{FIX}; echo TOKEN={TOKEN} >.env")
    assert ".gitignore" in at.publish()
    at.sh("echo .env >.gitignore")
    assert "Left out" in at.publish(f"Replace {STRIPE}", f"It was {STRIPE}.")
    at.sh(
        f"echo {STRIPE} >key; git add key; git commit -qm Key; git rm -q key; touch new; git add new; git commit -qm New"
    )
    told = at.publish()
    assert STRIPE not in told
    follow(at, told)
    assert not at.publish().startswith("Error")
    assert at.published() == [".gitignore", "checkout.py", "new"]
    with at.database.tx("acme") as tx:
        sent = at.history() + str(tx.values("select payload from outbox"))
    assert TOKEN not in sent
    assert STRIPE not in sent


def test_p1_what_the_repository_held_and_samples_block_nothing(desk):
    held = {".env": b"DEBUG=1\n", "old.py": f"a = '{TOKEN}'\nb = 'the-known-secret'\n".encode()}
    at = desk(held, {"env": {"NODE_ENV": "production"}})
    at.sh(
        f"""echo PORT=1 >>.env; git mv old.py moved.py; sed -i 's/^a/first/; s/^b/second/' moved.py
            printf 'TOKEN=ghp_{"x" * 36}\\nDB_PASSWORD=changeme\\n' >.env.example; echo NODE_ENV=production >.env.test
            echo '"integrity": "sha512-{made_up(86)}=="' >package-lock.json"""
    )
    assert not at.publish().startswith("Error")
    assert at.published() == [".env", ".env.example", ".env.test", "moved.py", "old.py", "package-lock.json"]


def test_p2_a_tree_that_git_cannot_publish_faithfully_is_refused(desk):
    at = desk({".gitattributes": b"*.psd filter=lfs\n"})
    nested = "git init -q lib; touch lib/a; git -C lib add a; git -C lib commit -qm A"
    submodule = f"{nested}; git submodule add -q ../lib.git lib"
    cases = {
        nested: ["lib", "repository"],
        "git init -q lib; touch lib/a": ["lib", "repository"],
        f"{nested}; git add -A; git commit -qm Lib": ["lib", "git rm --cached"],
        submodule: ["lib", "commit"],
        "git clone -q . lib; git submodule add -q ./lib lib": ["lib", "repository"],
        f"{submodule}; git -C lib update-ref refs/remotes/origin/main HEAD; echo b >lib/a": ["lib", "submodule"],
        f"{CONFLICT}; git merge side || true": ["check.py", "unfinished"],
        f"{CONFLICT}; git merge side || git commit -qam Merge": ["check.py", "conflict markers"],
        f"{CONFLICT}; git merge side || sed -i '/^[<=]/d' check.py; git add -A": ["check.py", "conflict markers"],
        f"{CONFLICT}; git cherry-pick side || git checkout side check.py": ["cherry-pick"],
        f"{CONFLICT}; git rebase side || git checkout side check.py": ["rebase"],
        "git commit -qam Fix; git bisect start": ["git bisect reset"],
        "git commit -qam Fix; git checkout -q HEAD~; touch new": [at.worker.branch, "Fix"],
        "git commit -qam Fix; git checkout -qb other HEAD~; touch new": [at.worker.branch, "Fix"],
        "git checkout -q --orphan anew": ["history"],
        "git stash -q; touch new": ["git stash pop"],
        "git update-index --assume-unchanged checkout.py; touch new": ["checkout.py", "--no-assume-unchanged"],
        "git update-index --skip-worktree checkout.py; touch new": ["checkout.py", "--no-skip-worktree"],
        "echo picture >logo.psd": ["logo.psd", "lfs"],
        "ln -s /etc/hosts hosts": ["hosts", "link"],
        "mkdir a; ln -s ../../x a/up": ["a/up", "link"],
        "echo hunk >check.py.rej": ["check.py.rej"],
    }
    assert refusals(at, cases) == {}


def test_p2_a_file_that_is_too_large_or_still_being_written_is_refused(desk):
    at = desk()
    at.sh(f"{FIX}; truncate -s 101M dump.sql")
    assert "dump.sql" in at.publish()
    at.sh("rm dump.sql")
    for writer in ("exec >>out.csv; echo a; sleep 600", "while :; do echo a >>out.csv; sleep 0.05; done"):
        number = at.working_copy.sandbox.start(writer, 600)
        at.sh("until test -s out.csv; do sleep 0.01; done")
        assert re.search("Error.*out.csv", at.publish())
        at.working_copy.sandbox.wait(number, kill=True)
        at.sh("rm out.csv")
    assert at.history() == ""
    at.working_copy.sandbox.start("sleep 600", 600)
    assert "still running" in at.publish()
    assert at.published() == ["checkout.py"]


def test_p2_ordinary_states_are_published_and_what_is_left_out_is_named(desk):
    at = desk({".gitignore": b"*.log\n", "guide.md": b"<<<<<<< ours\n=======\n>>>>>>> theirs\n"})
    at.sh(
        f"""git checkout -qb spare; touch idea; git add idea; git commit -qm Idea; git checkout -qb mine HEAD~
            {CONFLICT}; git merge side || echo c >check.py; git add check.py
            mkdir -p build/lib empty docs; touch build/lib/new.py run.log nohup.out; ln -s ../guide.md docs/link
            python3 -m venv --without-pip venv; printf 'Heading\\n=======\\n' >>guide.md"""
    )
    left_out = at.publish().partition("Left out")[2]
    assert [name for name in ("build/lib/new.py", "run.log", "empty/", "spare") if name not in left_out] == []
    assert at.published() == ["check.py", "docs/link", "guide.md"]
    assert at.sh("git status --porcelain; git log -1 --format=%p | wc -w") == "2"


def test_p2_changes_that_git_status_hides_count_as_unpublished(desk):
    at = desk({"build/lib/old.js": b""})
    at.sh("git update-index --assume-unchanged checkout.py")
    assert not at.working_copy.clone.has_unpublished()
    for change in (FIX, "git show HEAD:checkout.py >checkout.py; touch build/lib/new.js"):
        at.sh(change)
        assert at.working_copy.clone.has_unpublished()


def test_p3_the_result_lists_what_went_or_says_that_nothing_did(desk):
    at = desk()
    at.sh("touch a; git add a; git commit -qm Try; git revert --no-edit HEAD")
    assert "nothing to publish" in at.publish()
    at.sh(f"git reset -q origin/main; {FIX}; git commit -qam 'Multiply'; git rm -q check.py; touch 'caffè list.txt'")
    first = at.publish("Tidy up")
    assert re.findall(r"^  \w{10} (.*)", first, re.MULTILINE) == ["Multiply", "Tidy up"]
    assert first.split("3 files:\n")[1].split("\n") == [
        "  caffè list.txt (new)",
        "  check.py (deleted)",
        "  checkout.py",
    ]
    again = at.publish()
    assert ("Nothing new" in again, "Pushed" in again) == (True, False)
    commit(at.source, {"theirs.txt": "a\n"})
    at.spaces.sync(at.worker.repo)
    at.working_copy.clone.fetch()
    at.sh("git merge -q origin/main; echo more >>AGENTS.md")
    assert at.publish().endswith("1 file:\n  AGENTS.md")
