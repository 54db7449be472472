"""The wheel, outside the checkout."""

import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from tests.world import clean_environ

PROJECT = Path(__file__).parents[2]


def test_the_wheel_has_one_top_level_name_and_runs_the_demo(tmp_path):
    (wheel,) = WheelBuilder(str(PROJECT)).build(directory=str(tmp_path), versions=["standard"])
    assert {name.split("/")[0].split("-")[0] for name in zipfile.ZipFile(wheel).namelist()} == {"spola"}
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    python = tmp_path / "env/bin/python"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-deps", "--no-index", wheel], check=True
    )
    # The dependencies are borrowed. A path named in a .pth file has its own .pth files ignored, so the checkout stays unseen.
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    (site / "watchdog").mkdir()
    (site / "watchdog/__init__.py").write_text("raise SystemExit('the package of that name from PyPI')")

    done = subprocess.run(
        [tmp_path / "env/bin/spola", "demo"], env=clean_environ(), cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for shown in ("SCRIPTED", "not addressed", "+    return sum(price * quantity for", "Ran 4 tests", "\nOK\n"):
        assert shown in done.stdout
