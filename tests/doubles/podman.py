"""Real podman with a store of its own. The image is an empty skeleton, and this machine's /usr is mounted in it."""

import io
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

IMAGE = "localhost/spola-test"


class Podman:
    def __init__(self):
        # podman refuses a long path for its run folder.
        self._folder = folder = Path(tempfile.mkdtemp(prefix="spola-podman-"))
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/store"\nrunroot = "{folder}/run"\n'
            f'rootless_storage_path = "{folder}/store"\n'
        )
        # crun refuses a machine that has both versions of cgroups.
        runtime = 'runtime = "runc"\n' if shutil.which("runc") else ""
        (folder / "containers.conf").write_text(
            f'[engine]\n{runtime}events_logger = "none"\ntmp_dir = "{folder}/tmp"\n'
        )
        self.env = {
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            "CONTAINERS_CONF": str(folder / "containers.conf"),
        }
        self.settings = {"engine": "podman", "image": IMAGE, "options": ["--volume=/usr:/usr:ro"]}

    def call(self, *arguments, **more):
        return subprocess.run(["podman", *arguments], env=os.environ | self.env, capture_output=True, **more)

    def prepare(self):
        """Returns why podman cannot run a container here, if it cannot."""
        with tarfile.open(fileobj=(image := io.BytesIO()), mode="w") as skeleton:
            for name in ("bin", "sbin", "lib", "lib64"):
                link = tarfile.TarInfo(name)
                link.type, link.linkname = tarfile.SYMTYPE, f"usr/{name}"
                skeleton.addfile(link)
        changes = ["--change=ENV FROM_THE_IMAGE=yes", "--change=ENV PATH=/usr/bin:/image/bin"]
        done = self.call("import", *changes, "-", IMAGE, input=image.getvalue())
        if not done.returncode:
            plain = ["--rm", "--network=none", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
            plain += ["--userns=keep-id"] if os.geteuid() else []  # As Spola runs it; that needs /etc/subuid.
            done = self.call("run", *plain, *self.settings["options"], IMAGE, "true")
        return done.stderr.decode().strip() if done.returncode else None

    def containers(self):
        return self.call("ps", "--all", "--quiet", check=True).stdout.split()

    def close(self):
        self.call("rm", "--all", "--force")
        shutil.rmtree(self._folder, ignore_errors=True)
