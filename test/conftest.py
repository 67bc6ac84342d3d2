"""Starts a node for each driver test: once plain, and once with login and TLS."""

import os
import subprocess
from collections.abc import Iterator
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


@pytest.fixture(params=["plain", "login-and-tls"])
def node(request: pytest.FixtureRequest, binary: Path, identity: tuple[Path, Path]) -> Iterator[Node]:
    """An in-memory node that holds schema.cql."""
    command = [str(binary), "serve", "--in-memory", "--init", str(DRIVERS / "schema.cql")]
    environment = {f"ANILLO_{port}_PORT": "0" for port in ("CQL", "DYNAMO", "ADMIN", "PEER")}
    certificate = None
    if request.param != "plain":
        certificate, key = identity
        command += ["--auth", "--tls-cert", str(certificate), "--tls-key", str(key)]
        environment["ANILLO_SUPERUSER_PASSWORD"] = PASSWORD
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            lines = takewhile(lambda line: line.split()[0] != "Data", server.stdout)
            shown = dict(line.split()[:2] for line in lines)
            yield Node(
                int(shown["CQL"].rsplit(":", 1)[1]), certificate, shown["DynamoDB"], shown["Admin"].split("//")[1]
            )
        finally:
            server.terminate()
    assert server.returncode == 0
