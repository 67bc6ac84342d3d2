"""Builds each package, installs it into a fresh project outside the checkout, and runs that project's tests.

The projects are the folders beside this file, each with a copy of definitions/. With MEASURE=1 in the
environment, `pytest -s -k ready` prints how long the fixtures take.
"""

import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tarfile
import time
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
# The jar under test must not replace one that the developer has installed.
MAVEN_REPOSITORY = Path(os.environ.get("ANILLO_CI_TOOLS") or CACHE / "anillo-ci") / "maven"
ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "MAVEN_OPTS": f"{os.environ.get('MAVEN_OPTS', '')} -XX:TieredStopAtLevel=1 -Dmaven.repo.local={MAVEN_REPOSITORY}",
    # A node for tests must not heed these.
    "ANILLO_DATA": "stray-data",
    "ANILLO_ADMIN_PORT": "stray-port",
}


@dataclass
class Project:
    """A user's project, with the command that runs its program ready."""

    folder: Path
    ready: list[str | Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | ENVIRONMENT | self.variables

    def run(self, *command: str | Path, status: int = 0) -> str:
        """Returns what a command printed, once every process that it started has let go of its output."""
        done = subprocess.run(
            command, cwd=self.folder, env=self.environment, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def start(self, *command: str, **pipes: int) -> subprocess.Popen[str]:
        """Starts a command in a process group of its own."""
        return subprocess.Popen(
            command, cwd=self.folder, env=self.environment, text=True, start_new_session=True, **pipes
        )

    def take_nodes(self) -> list[int]:
        """Returns the processes that the tests have noted since the last call."""
        notes = [note for note in self.folder.glob("node-*") if note.is_file()]
        for note in notes:
            note.unlink()
        return [int(note.name.removeprefix("node-")) for note in notes]


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.02)


def assert_ended(nodes: list[int]) -> None:
    def ended(pid: int) -> bool:
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
        return state.strip()[:1] in ("", "Z")  # In a container, nothing may reap an orphan.

    wait_until(lambda: all(map(ended, nodes)), f"the nodes {nodes} ended")


@pytest.fixture(scope="session")
def built(binary: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("packages")
    Project(ROOT).run(sys.executable, "packaging/packages.py", "--binary", binary, "--out", folder)
    return folder


def new_project(language: str, tmp_path_factory: pytest.TempPathFactory) -> Project:
    folder = tmp_path_factory.mktemp(f"{language} project é")
    for source in language, "definitions":
        shutil.copytree(HERE / source, folder, dirs_exist_ok=True)
    return Project(folder)


@pytest.fixture(scope="session")
def python(built: Path, tmp_path_factory: pytest.TempPathFactory) -> Project:
    project = new_project("python", tmp_path_factory)
    project.run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    pip = [sys.executable, "-m", "pip", "--python", ".venv", "install", "--no-compile"]
    project.run(*pip, "--no-index", "--find-links", built, "anillodb")
    versions = ROOT / "test" / "drivers" / "requirements.txt"
    project.run(*pip, "--constraint", versions, "boto3", "cassandra-driver", "pytest", "pytest-xdist==3.8.0")
    project.variables["PATH"] = os.pathsep.join([str(project.folder / ".venv" / "bin"), os.environ["PATH"]])
    project.ready = ["python", "ready.py"]
    return project


@pytest.fixture(scope="session")
def node(built: Path, tmp_path_factory: pytest.TempPathFactory) -> Project:
    project = new_project("node", tmp_path_factory)
    quietly = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline"]
    project.run("npm", "install", *quietly, "--save-dev", built / "anillodb-0.0.0.tgz")
    project.variables["PATH"] = os.pathsep.join([str(project.folder / "node_modules" / ".bin"), os.environ["PATH"]])
    project.ready = ["node", "ready.mjs"]
    return project


@pytest.fixture(scope="session")
def java(built: Path, tmp_path_factory: pytest.TempPathFactory) -> Project:
    project = new_project("java", tmp_path_factory)
    project.variables |= {"XDG_CACHE_HOME": str(project.folder / "cache"), "LC_ALL": "C.UTF-8"}
    jar = built / "anillodb-0.0.0.jar"
    project.run("mvn", "-B", "org.apache.maven.plugins:maven-install-plugin:3.1.4:install-file", f"-Dfile={jar}")
    project.run("mvn", "-B", "test-compile")
    project.ready = ["mvn", "-B", "surefire:test", "-Dtest=Ready"]
    return project


def test_pytest(python: Project) -> None:
    assert "13 passed" in python.run("pytest", "--numprocesses=2")
    nodes = python.take_nodes()
    assert len(nodes) == 2
    assert_ended(nodes)


def test_workers_share_a_node(python: Project) -> None:
    flags = ["--dynamo-namespaces", "--init=template.yaml"]
    with python.start("anillo", "test-node", *flags, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shared:
        workers = Project(python.folder, variables=python.variables | {"HANDOVER": shared.stdout.readline()})
        assert "20 passed" in workers.run("pytest", "--numprocesses=2", "shared.py")


def test_pytest_shows_why_the_node_did_not_start(python: Project) -> None:
    output = python.run("pytest", "hang.py", "--override-ini=anillo_init=missing.cql", status=1)
    assert re.search(r"^anillo: .*missing\.cql", output, re.MULTILINE), output


@pytest.mark.parametrize(
    "command",
    [
        "jest --maxWorkers=2 --workerIdleMemoryLimit=4GB --testTimeout=60000 /jest/",
        "vitest run --maxWorkers=2 --testTimeout=60000 --dir vitest",
        "node --test node-test/controls.test.mjs node-test/isolation.test.mjs",
    ],
    ids=["jest", "vitest", "node:test"],
)
def test_javascript_runner(node: Project, command: str) -> None:
    assert "failed to exit" not in node.run(*command.split())
    nodes = node.take_nodes()
    assert nodes
    assert_ended(nodes)


def test_a_jest_worker_keeps_only_its_latest_nodes(node: Project) -> None:
    shutil.copy(node.folder / "worker" / "first.test.js", node.folder / "worker" / "second.test.js")
    assert "2 passed" in node.run("jest", "--runInBand", "--detectOpenHandles", "--testTimeout=60000", "/worker/")
    assert_ended(node.take_nodes())


@pytest.mark.parametrize("flags", ["", "--module preserve --moduleResolution bundler"], ids=["node", "bundler"])
def test_typescript(node: Project, flags: str) -> None:
    node.run("tsc", *flags.split())


def test_junit(java: Project) -> None:
    assert "Tests run: 18, Failures: 0, Errors: 0, Skipped: 0" in java.run("mvn", "-B", "surefire:test")
    nodes = java.take_nodes()
    assert len(nodes) == 4
    assert_ended(nodes)
    assert [file.name for file in java.folder.glob("cache/anillodb/*/*")] == ["anillo"]


def test_java_without_a_cache(java: Project) -> None:
    unusable = {"XDG_CACHE_HOME": str(java.folder / "pom.xml")}
    Project(java.folder, variables=java.variables | unusable).run(*java.ready)


@pytest.mark.parametrize("language", ["python", "node"])
def test_the_command_is_installed(language: str, request: pytest.FixtureRequest) -> None:
    project = request.getfixturevalue(language)
    assert Path(shutil.which("anillo", path=project.variables["PATH"])).is_relative_to(project.folder)
    assert project.run("anillo", "version").startswith("anillo ")
    assert "unknown command" in project.run("anillo", "no such command", status=1)


@pytest.mark.parametrize(
    ("language", "command"),
    [
        ("python", "pytest hang.py"),
        ("node", "jest --maxWorkers=2 --workerIdleMemoryLimit=4GB hang/jest"),
        ("node", "vitest run hang/vitest"),
        ("node", "node --test hang/node.test.mjs"),
        ("java", "mvn -B surefire:test -Dtest=Hang"),
    ],
)
def test_a_killed_runner_leaves_no_node(language: str, command: str, request: pytest.FixtureRequest) -> None:
    project = request.getfixturevalue(language)
    note = project.folder / "hanging"
    note.unlink(missing_ok=True)
    with project.start(*command.split()) as runner:
        try:
            wait_until(lambda: note.exists() and note.read_text().endswith("\n"), "the test began")
            runner.kill()
            runner.wait()
            assert_ended([int(note.read_text())])
        finally:
            with suppress(ProcessLookupError):
                os.killpg(runner.pid, signal.SIGKILL)


def test_each_package_has_the_licences(built: Path) -> None:
    packages = sorted(built.iterdir())
    assert [package.suffix for package in packages] == [".whl", ".jar", ".tgz"]
    for package in packages:
        with tarfile.open(package) if package.suffix == ".tgz" else zipfile.ZipFile(package) as archive:
            names = archive.getnames() if package.suffix == ".tgz" else archive.namelist()
        assert {"LICENSE", "THIRD-PARTY-NOTICES"} <= {Path(name).name for name in names}, package


def test_the_manual_shows_tested_code() -> None:
    tested = [
        " ".join(file.read_text().split()) for file in HERE.rglob("*.*") if file.is_file() and file.suffix != ".pyc"
    ]
    page = (ROOT / "docs" / "testing.md").read_text()
    snippets = re.findall(r"^```(python|toml|js|java|go)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert {language for language, _ in snippets} >= {"python", "js", "java", "go"}
    for _, snippet in snippets:
        assert any(" ".join(snippet.split()) in text for text in tested), snippet
        assert len(snippet.splitlines()) <= 10, snippet


@pytest.mark.skipif("MEASURE" not in os.environ, reason="a measurement")
@pytest.mark.parametrize("language", ["python", "node", "java"])
def test_ready_in_100_ms(language: str, request: pytest.FixtureRequest) -> None:
    project = request.getfixturevalue(language)
    outputs = [project.run(*project.ready) for _ in range(21)]
    runs = [map(float, re.findall(r"^[\d.]+$", output, re.MULTILINE)) for output in outputs]
    medians = [statistics.median(times) for times in zip(*runs, strict=True)]
    print(f"\n{project.ready[0]}: ready in", ", then in ".join(f"{median:.0f} ms" for median in medians))
    assert max(medians) < 100
