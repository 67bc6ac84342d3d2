#!/usr/bin/env python3
"""Measures how soon new Anillo nodes answer their first query, and their memory when idle. Linux only."""

import socket
import statistics
import struct
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

RUNS, IDLE_SECONDS, PATIENCE_SECONDS = 15, 0.5, 30
STARTUP, READY, QUERY, RESULT = 1, 2, 7, 8


def call(connection: socket.socket, opcode: int, body: bytes, expected: int) -> None:
    connection.sendall(struct.pack(">BBhBi", 4, 0, 0, opcode, len(body)) + body)
    if (reply := connection.recv(4096))[4] != expected:
        raise SystemExit(f"wrong reply: {reply!r}")


def first_query(host: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with socket.socket() as connection:
            if connection.connect_ex((host, 9042)) == 0:
                text = b"SELECT key FROM system.local"
                call(connection, STARTUP, b"\0\1\0\x0bCQL_VERSION\0\x053.0.0", READY)
                call(connection, QUERY, struct.pack(">i", len(text)) + text + b"\0\1\0", RESULT)
                return
        if time.monotonic() > deadline:
            raise SystemExit(f"{host} did not start")
        time.sleep(0.0005)


def start(anillo: Path, flags: list[str], nodes: int) -> tuple[float, float]:
    """Returns the milliseconds until every node has answered, and the first one's resident MiB."""
    with ExitStack() as stack:
        began, pids = time.monotonic(), []
        for n in range(1, nodes + 1):
            command = [str(anillo), "serve", *flags, "--listen", f"127.0.0.{n}", *["--join", "127.0.0.1"] * (n > 1)]
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            stack.enter_context(process)
            stack.callback(process.kill)
            pids.append(process.pid)
            first_query(f"127.0.0.{n}")
        elapsed = time.monotonic() - began
        time.sleep(IDLE_SECONDS)
        resident = Path(f"/proc/{pids[0]}/status").read_text().partition("VmRSS:")[2].split()[0]
        return elapsed * 1000, int(resident) / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        anillo = Path(scratch, "anillo")
        subprocess.run(["go", "build", "-o", anillo, "../cmd/anillo"], cwd=Path(__file__).parent, check=True)
        print("| start | ms to the first answer | idle MiB |\n|---|---|---|")
        for name, flags, nodes in [("in memory", ["--in-memory"], 1), ("on disk", [], 1), ("three nodes", [], 3)]:
            times, sizes = zip(*(start(anillo, flags, nodes) for _ in range(RUNS)), strict=True)
            print(f"| {name} | {statistics.median(times):.0f} | {statistics.median(sizes):.0f} |", flush=True)


if __name__ == "__main__":
    main()
