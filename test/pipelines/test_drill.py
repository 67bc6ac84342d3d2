"""Runs the drill script against a copy of the frozen repository."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    if given := os.environ.get("ANILLO_BINARY"):
        return given
    built = tmp_path_factory.mktemp("bin") / "anillo"
    subprocess.run(["go", "build", "-o", built, "./cmd/anillo"], cwd=ROOT, check=True)
    return str(built)


def drill(**settings):
    return subprocess.run([ROOT / "scripts" / "drill"], env=settings, capture_output=True, text=True)


def test_drill(binary, tmp_path):
    repository = shutil.copytree(ROOT / "internal/backup/testdata/v1/repository", tmp_path / "a repository")
    settings = {"ANILLO_BINARY": binary, "ANILLO_REPO": str(repository), "ANILLO_PASSPHRASE": "correct horse"}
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
