"""Starts a node for each driver test: once plain, and once with login and TLS."""

import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import pytest

DRIVERS = Path(__file__).parent / "drivers"
USER, PASSWORD = "admin", "sesame"


@dataclass
class Node:
    """A running node. It demands login and TLS if it has a certificate."""

    port: int
    certificate: Path | None
    dynamo_url: str
    admin_address: str
    user: str = USER
    password: str = PASSWORD

    def arguments(self) -> list[str]:
        """What the sessions in other languages take on their command line."""
        login = [self.user, self.password, str(self.certificate)] if self.certificate else []
        return [str(self.port), *login]


@pytest.fixture(scope="session")
def binary(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The server named by ANILLO_BINARY, or else a fresh build."""
    if given := os.environ.get("ANILLO_BINARY"):
        return Path(given)
    built = tmp_path_factory.mktemp("bin") / "anillo"
    subprocess.run(["go", "build", "-o", built, "../../cmd/anillo"], cwd=DRIVERS, check=True)
    return built


@pytest.fixture(scope="session")
def identity(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, Path]:
    """A self-signed certificate for 127.0.0.1, and its key."""
    folder = tmp_path_factory.mktemp("tls")
    certificate, key = folder / "cert.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=127.0.0.1"
    names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"]
    subprocess.run([*request.split(), *names, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


@pytest.fixture(scope="session")
def serve(binary: Path) -> Callable[..., AbstractContextManager[Node]]:
    """Runs a node on free ports, with more flags and environment variables."""

    @contextmanager
    def running(*flags: str | Path, certificate: Path | None = None, **variables: str) -> Iterator[Node]:
        ports = {f"ANILLO_{port}_PORT": "0" for port in ("CQL", "DYNAMO", "ADMIN", "PEER")}
        command = [binary, "serve", *flags]
        with subprocess.Popen(command, env=ports | variables, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout is not None
                lines = takewhile(lambda line: line.split()[0] != "Data", server.stdout)
                shown = dict(line.split()[:2] for line in lines)
                cql_port = int(shown["CQL"].rsplit(":", 1)[1])
                yield Node(cql_port, certificate, shown["DynamoDB"], shown["Admin"].split("//")[1])
            finally:
                server.terminate()
        assert server.returncode == 0

    return running


@pytest.fixture(params=["plain", "login-and-tls"])
def node(
    request: pytest.FixtureRequest, serve: Callable[..., AbstractContextManager[Node]], identity: tuple[Path, Path]
) -> Iterator[Node]:
    """An in-memory node that holds schema.cql."""
    flags = ["--in-memory", "--init", DRIVERS / "schema.cql"]
    if request.param == "plain":
        running = serve(*flags)
    else:
        certificate, key = identity
        flags += ["--auth", "--tls-cert", certificate, "--tls-key", key]
        running = serve(*flags, certificate=certificate, ANILLO_SUPERUSER_PASSWORD=PASSWORD)
    with running as started:
        yield started
