"""Sessions of cqlsh."""

import os
import pty
import re
import select
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import Node

CQLSH = str(Path(sys.executable).with_name("cqlsh"))


class Cqlsh:
    def __init__(self, node: Node, home: Path) -> None:
        self.command = [CQLSH, "127.0.0.1", str(node.port), "--no-color", "-k", "app"]
        self.environment = {**os.environ, "HOME": str(home), "TERM": "dumb"}
        if node.certificate:
            self.command += ["--ssl", "-u", node.user, "-p", node.password, "--insecure-password-without-warning"]
            self.environment["SSL_CERTFILE"] = str(node.certificate)

    def __call__(self, script: str) -> str:
        done = subprocess.run(
            self.command,
            input=script + ";\n",
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return re.sub(r"\AWARNING: cqlsh was built against.*\n", "", done.stdout)

    def column(self, query: str) -> list[str]:
        """Runs a query of one column, two rows a page."""
        lines = [line.strip() for line in self(f"PAGING 2; {query}").splitlines()]
        rule = next(i for i, line in enumerate(lines) if line.startswith("--"))
        return [line for line in lines[rule + 1 :] if line and line != lines[rule - 1] and line[0] not in "-("]


@pytest.fixture
def cqlsh(node: Node, tmp_path: Path) -> Cqlsh:
    return Cqlsh(node, tmp_path)


def test_queries(cqlsh: Cqlsh) -> None:
    script = []
    for i in range(6):
        at = f"'2026-09-01 00:0{i}:00+0000'"
        script += [
            f"INSERT INTO readings (sensor, time, value) VALUES ('s', {at}, {i})",
            f"INSERT INTO events (tenant, month, time, id) VALUES ('acme', '2026-09', {at}, {i})",
            f"INSERT INTO links (code, url) VALUES ('c', 'url{i}') IF NOT EXISTS",
            f"INSERT INTO links_by_owner (owner, created, code) VALUES ('ana', {at}, 'c{i}')",
            f"UPDATE clicks SET total = total + {i} WHERE code = 'c'",
        ]
    assert re.findall("True|False", cqlsh(";\n".join(script))) == ["True"] + ["False"] * 5
    since = "time >= '2026-09-01 00:03:00+0000'"
    assert cqlsh.column(f"SELECT value FROM readings WHERE sensor = 's' AND {since}") == ["5", "4", "3"]
    month = "tenant = 'acme' AND month = '2026-09'"
    assert cqlsh.column(f"SELECT id FROM events WHERE {month} AND {since} AND time < '2026-09-02'") == ["5", "4", "3"]
    assert cqlsh.column("SELECT url FROM links WHERE code = 'c'") == ["url0"]
    assert cqlsh.column("SELECT code FROM links_by_owner WHERE owner = 'ana' LIMIT 3") == ["c5", "c4", "c3"]
    assert cqlsh.column("SELECT total FROM clicks") == ["15"]


def test_describe_recreates_the_schema(cqlsh: Cqlsh) -> None:
    schema = cqlsh("DESCRIBE KEYSPACE app")
    assert "CLUSTERING ORDER BY (time DESC, id ASC)" in schema
    cqlsh(f"DROP KEYSPACE app;\n{schema}\nUSE app")
    assert cqlsh("DESCRIBE KEYSPACE app") == schema
    assert "links_by_owner" in cqlsh("DESCRIBE TABLES")
    assert "Murmur3Partitioner" in cqlsh("DESCRIBE CLUSTER")


def test_copy(cqlsh: Cqlsh, tmp_path: Path) -> None:
    rows = [f"c{i},ana,url{i}" for i in range(500)]
    source, copy = tmp_path / "source.csv", tmp_path / "copy.csv"
    source.write_text("\n".join(rows))
    cqlsh(f"COPY links FROM '{source}'; COPY links TO '{copy}'")
    assert sorted(copy.read_text().splitlines()) == sorted(rows)


def test_tracing(cqlsh: Cqlsh) -> None:
    output = cqlsh("TRACING ON; SELECT * FROM links")
    assert "Parsing SELECT * FROM links" in output
    assert "Request complete" in output


def test_completion(cqlsh: Cqlsh) -> None:
    terminal, other_end = pty.openpty()

    def await_output(text: bytes) -> None:
        seen = b""
        while text not in seen:
            assert select.select([terminal], [], [], 30)[0], seen
            seen += os.read(terminal, 4096)

    with subprocess.Popen(cqlsh.command, env=cqlsh.environment, stdin=other_end, stdout=other_end) as process:
        try:
            await_output(b"cqlsh:app>")
            os.write(terminal, b"INSERT INTO readi\t")
            await_output(b"readings")
            os.write(terminal, b" (\t")
            await_output(b"sensor")
        finally:
            process.kill()
            os.close(terminal)
            os.close(other_end)
