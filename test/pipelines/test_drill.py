"""Runs the drill script against a copy of the frozen repository."""

import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def drill(**settings):
    return subprocess.run([ROOT / "scripts" / "drill"], env=settings, capture_output=True, text=True)


def test_drill(binary, tmp_path):
    repository = shutil.copytree(ROOT / "internal/backup/testdata/v1/repository", tmp_path / "a repository")
    settings = {"PATH": str(binary.parent), "ANILLO_REPO": str(repository), "ANILLO_PASSPHRASE": "correct horse"}
    done = drill(**settings)
    assert done.returncode == 0 and "Drill passed" in done.stdout

    done = drill(**{**settings, "ANILLO_PASSPHRASE": ""})
    assert done.returncode == 1 and "no passphrase" in done.stderr

    for pack in repository.glob("data/*-000000"):
        pack.write_bytes(pack.read_bytes()[::-1])
    done = drill(**settings)
    assert done.returncode == 1 and "is damaged" in done.stderr


def test_no_repository_skips_the_drill():
    done = drill(ANILLO_REPO="")
    assert done.returncode == 0 and "nothing is drilled" in done.stdout
