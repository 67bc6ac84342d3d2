"""Starts and stops `anillo test-node`, which ends by itself when this process does."""

import atexit
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from ._node import AnilloError, Node

BINARY = Path(__file__).parent / "bin" / ("anillo.exe" if sys.platform == "win32" else "anillo")

StrPath = str | os.PathLike[str]


class NodeProcess(Node):
    """A node that start has started. It is a context manager."""

    def __init__(self, flags: Iterable[str]) -> None:
        command = [str(BINARY), "test-node", *flags]
        try:
            # The log goes to our own standard error, so there is no pipe for it to fill.
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        except OSError as cause:
            raise AnilloError(f"anillo could not be run: {cause}") from cause
        atexit.register(self.close)
        try:
            super().__init__(self._read_handover())
        except BaseException:
            self.close()
            raise

    def _read_handover(self) -> str:
        assert self._process.stdout is not None
        line = self._process.stdout.readline().decode()
        if not line.startswith("{"):
            raise AnilloError(f"anillo ended with status {self._process.wait()} before it was ready")
        return line.strip()

    def close(self) -> None:
        """Stops the node. Its data is lost."""
        atexit.unregister(self.close)
        with self._process:  # closes the pipes, and waits
            self._process.kill()

    def __enter__(self) -> "NodeProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def start(
    init: StrPath | Iterable[StrPath] = (),
    *,
    init_params: Mapping[str, str] | None = None,
    init_keyspace: str | None = None,
    namespaces: bool = False,
    flags: Iterable[str] = (),
) -> NodeProcess:
    """Starts a node in memory, on free ports, and returns when it is ready.

    init names files or folders of CQL, DynamoDB definitions and seed data; init_params gives their
    templates' parameters. With namespaces, each access key has DynamoDB tables of its own.
    flags are more of those that `anillo test-node --help` lists.
    """
    paths = [init] if isinstance(init, str | os.PathLike) else init
    arguments = [f"--init={os.fspath(path)}" for path in paths]
    arguments += [f"--init-param={name}={value}" for name, value in (init_params or {}).items()]
    if init_keyspace:
        arguments.append(f"--init-keyspace={init_keyspace}")
    if namespaces:
        arguments.append("--dynamo-namespaces")
    return NodeProcess([*arguments, *flags])
