"""After each change, measures a Worker's tree and stores what is unpublished in it, so that another host can go on."""

import time

from config.workers import Workers
from ports.sandbox import FileError, Sandbox
from store.tasks import checkpoints
from store.tasks.checkpoints import Checkpoint
from store.tasks.sessions import Lease
from work.spaces.mirrors import CHECKPOINT_REF

_BUNDLE = "~/.spola/checkpoint"
_LARGEST = 50 * 2**20
_MEASURE_ALL_SECONDS = 30
_WARN_AT = 0.8

# A virtual environment may have any name, and before Python 3.13 does not ignore itself.
_STATUS = """
for file in */pyvenv.cfg .[!.]*/pyvenv.cfg */*/pyvenv.cfg; do
    venv=${file%/*}
    test -e "$file" && ! test -e "$venv/.gitignore" && test -z "$(git ls-files -- "$venv")" && echo '*' >"$venv/.gitignore"
done 2>/dev/null
git --no-optional-locks status --porcelain=v2 --branch --no-ahead-behind --untracked-files=normal
"""
# Prints the kilobytes that git would commit, then the digest of HEAD and the tree, and bundles them if that is new.
# It ends on "clean" if the tree is HEAD's.
# The snapshot is a commit on top of HEAD, made through an index of its own, so the Worker's git state is untouched.
_SNAPSHOT = """
size=$(git ls-files -zmo --exclude-standard | xargs -0r du -k --apparent-size -- 2>/dev/null | awk '{{n += $1}} END {{printf "%d", n}}')
echo "$size"
test "$size" -lt {largest} || exit 0
cp .git/index ~/.spola/index; export GIT_INDEX_FILE=~/.spola/index; rm -f "$GIT_INDEX_FILE.lock"
git add -A 2>/dev/null && tree=$(git write-tree) && digest=$(git rev-parse HEAD)-$tree || exit 0
if test "$digest" != '{known}'; then
    git update-ref {ref} "$(git commit-tree --no-gpg-sign -p HEAD -m checkpoint "$tree")" &&
        git bundle create -q {bundle} {ref} --not --remotes=origin || digest=
    git update-ref -d {ref}
fi
echo "$digest"
if test "$tree" = "$(git rev-parse 'HEAD^{{tree}}')"; then echo clean; fi
"""
_RESTORE = f"""set -e
git fetch -q {_BUNDLE} {CHECKPOINT_REF}
if git diff --quiet FETCH_HEAD^ FETCH_HEAD && test -z "$(git rev-list -1 FETCH_HEAD^ --not --remotes=origin)"; then exit; fi
git reset -q --hard FETCH_HEAD; git reset -q HEAD^; echo restored
"""


class Checkpointer:
    def __init__(self, lease: Lease, node: str, limits: Workers, has_repo: bool) -> None:
        self._lease, self._node, self._limits, self._has_repo = lease, node, limits, has_repo
        self._id = lease.session.id
        self._measured = -float("inf")
        self._shares: dict[str, float] = {}
        self._clean: tuple[str, Checkpoint] | None = None  # Git's status when a tree with no changes was last stored.
        with lease.database.tx(lease.workspace) as tx:
            self._latest = checkpoints.latest(tx, self._id)

    @property
    def is_elsewhere(self) -> bool:
        """Another host has worked on it last, so a clone that is still here is behind."""
        return self._latest is not None and self._latest.node != self._node

    @property
    def fullest(self) -> tuple[str, float]:
        """The setting whose limit the tree is nearest to, and the share of it in use."""
        return max(self._shares.items(), key=lambda item: item[1], default=("", 0))

    def take(self, sandbox: Sandbox) -> None:
        if time.monotonic() - self._measured > _MEASURE_ALL_SECONDS or self._shares["ignored_size"] >= _WARN_AT:
            whole = sandbox.run("du -sck . ~ 2>/dev/null | tail -1", timeout=60).output.split()
            self._shares["ignored_size"] = _bytes(whole) / self._limits.ignored_size
            self._measured = time.monotonic()
        if not self._has_repo:
            return
        status = sandbox.run(_STATUS, 120).output
        is_clean = status.startswith("# branch.oid") and all(line[0] == "#" for line in status.split("\n") if line)
        if is_clean and self._latest and self._clean == (status, self._latest):
            self._shares["tree_size"] = 0
            return
        known = self._latest.digest if self._latest else ""
        said = sandbox.run(
            _SNAPSHOT.format(largest=_LARGEST // 1024, known=known, ref=CHECKPOINT_REF, bundle=_BUNDLE), 120
        ).output.split()
        is_clean = is_clean and said[-1:] == ["clean"]  # A background command may have written since.
        said = [word for word in said if word != "clean"]
        self._shares["tree_size"] = _bytes(said) / self._limits.tree_size
        if len(said) == 2 and said[1] != known and said[1].replace("-", "").isalnum():
            try:
                bundle = b"".join(sandbox.read(_BUNDLE, _LARGEST))
            except FileError:
                bundle = None
            self._store(Checkpoint(self._node, said[1]), bundle)
        if is_clean and self._latest and said[1:] == [self._latest.digest]:
            self._clean = (status, self._latest)

    def _store(self, checkpoint: Checkpoint, bundle: bytes | None) -> None:
        with self._lease.tx() as tx:
            checkpoints.put(tx, self._id, checkpoint, bundle)
        self._latest = checkpoint

    def restore(self, sandbox: Sandbox) -> str | None:
        """Into a fresh clone. Returns what the model should know, if there was anything to bring back."""
        if self._latest is None:
            died = self._lease.session.crashes > 0  # Perhaps between its first change and the checkpoint of that.
            return (
                "You are in a new clone. If you had changed any file, check it, and redo what is missing."
                if died
                else None
            )
        with self._lease.tx() as tx:
            bundle = checkpoints.bundle(tx, self._id)
        if bundle:
            sandbox.write(_BUNDLE, bundle)
        done = sandbox.run(_RESTORE) if bundle else None
        self._store(Checkpoint(self._node, self._latest.digest), bundle)
        if done is None or done.exit:
            return "Your earlier clone is gone, and its unpublished changes could not be brought back. Check, and redo them."
        if "restored" not in done.output:
            return None
        return "You are in a new clone. Your commits and pending changes were restored; ignored files and the last step's may not be."

    def drop(self) -> None:
        with self._lease.tx() as tx:
            checkpoints.drop(tx, self._id)
        self._latest = None


def _bytes(words: list[str]) -> int:
    return int(words[0]) * 1024 if words and words[0].isdecimal() else 0
