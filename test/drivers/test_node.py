"""A session of the Node.js driver. It needs Node.js and npm."""

import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import DRIVERS, Node


@pytest.fixture(scope="session")
def project(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("node")
    shutil.copytree(DRIVERS / "node", folder, dirs_exist_ok=True)
    subprocess.run(["npm", "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return folder


def test_node(node: Node, project: Path) -> None:
    subprocess.run(["node", "session.js", *node.arguments()], cwd=project, check=True, timeout=120)
