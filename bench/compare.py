#!/usr/bin/env python3
"""Measures Anillo beside Cassandra 5.0, dynalite and servers that store nothing.

Prints a Markdown row for each server and workload. Linux only; Cassandra needs
Java 17 and Maven, and dynalite needs npm. See docs/performance.md.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

BENCH = Path(__file__).resolve().parent
CQL_PORT, DYNAMO_PORT = 9042, 8000
START_SECONDS = 300
COMPILER_IDLE = 0.03  # of a core
Figures = dict[str, float]


@dataclass
class Server:
    """How to run one server, and what to ask of it."""

    commands: list[str]  # one for each node, run by the shell in a scratch folder
    workloads: list[str]  # each the arguments of the yardstick, from -workload on
    api: str = "cql"
    settle: list[str] = field(default_factory=list)  # brings the data into one SSTable
    warm_seconds: int = 2  # of each round of warming up
    scale: int = 1  # times the rows
    tables: int = 1


def servers(tools: Path) -> dict[str, Server]:
    anillo, yardstick, cassandra = tools / "anillo", tools / "yardstick", BENCH / "cassandra"
    reads = ["read", "slice"]
    everything = [*reads, "write", "mixed", "mixed -rate 10000", "lwt", "counter", "gocql mixed"]
    scaled = ["read", "write"]
    crowded = [f"{workload} -conns 40" for workload in scaled]
    periodic = f"{anillo} serve --sync periodic"
    hosts = [f"127.0.0.{n}" for n in (1, 2, 3)]
    settle = [f"{anillo} {verb} --host {host}" for host in hosts for verb in ("flush", "compact")]
    nodes = [f"{periodic} --data {host} --listen {host}" + " --join 127.0.0.1" * (host != hosts[0]) for host in hosts]
    nodetool = [f"{cassandra}/nodetool {verb}" for verb in ("flush", "compact")]
    dynalite = f"$(npm exec --yes --package dynalite@4.0.0 -- which dynalite) --host 127.0.0.1 --port {DYNAMO_PORT}"
    return {
        "anillo": Server([periodic], everything, settle=settle[:2]),
        "anillo-10x-rows": Server([periodic], scaled, settle=settle[:2], scale=10),
        "anillo-10x-tables": Server([periodic], scaled, settle=settle[:2], tables=10),
        "anillo-10x-conns": Server([periodic], crowded, settle=settle[:2]),
        "anillo-group": Server([f"{anillo} serve"], ["write"]),
        "anillo-3-nodes": Server(nodes, ["read", "write"], settle=settle),
        "cassandra": Server([f"{cassandra}/cassandra data"], everything, settle=nodetool, warm_seconds=10),
        "floor": Server([f"{yardstick} floor"], everything[:5]),
        "anillo-dynamo": Server([f"{anillo} serve --in-memory"], [*reads, "write", "transact"], "dynamo"),
        "anillo-dynamo-group": Server([f"{anillo} serve"], ["write", "transact"], "dynamo"),
        "dynalite": Server([f"{dynalite} --createTableMs 0"], [*reads, "write"], "dynamo"),
        "http-floor": Server([f"{yardstick} http-floor -addr 127.0.0.1:{DYNAMO_PORT}"], ["write"], "dynamo"),
    }


def wait_until(ready: Callable[[], bool], process: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + START_SECONDS
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            raise SystemExit(f"{process.args!r} did not start")
        time.sleep(0.05)


def listening(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@contextmanager
def running(command: str, folder: Path, host: str, port: int) -> Iterator[int]:
    """Runs a node, and yields its process id once its port is open."""
    if listening(host, port):
        raise SystemExit(f"something already listens on {host}:{port}")
    with (
        (folder / f"{host}.log").open("w") as log,
        subprocess.Popen(f"exec {command}", shell=True, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            wait_until(lambda: listening(host, port), process)
            yield process.pid
        finally:
            process.kill()


def spent(stats: list[str]) -> float:
    """Adds up the CPU seconds in the stat files of processes or threads."""
    fields = [stat.rpartition(")")[2].split() for stat in stats]
    return sum(int(f[11]) + int(f[12]) for f in fields) / os.sysconf("SC_CLK_TCK")


def cpu_seconds(pids: list[int]) -> float:
    return spent([Path(f"/proc/{pid}/stat").read_text() for pid in pids])


def compiler_seconds(pid: int) -> float:
    stats = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended
            stats.append((thread / "stat").read_text())
    return spent([stat for stat in stats if "CompilerThre" in stat])


def load(command: str, pids: list[int]) -> Figures:
    before = cpu_seconds(pids)
    figures: Figures = json.loads(subprocess.check_output([*command.split(), "-pid", str(pids[0])]))
    figures["cpu_us"] = (cpu_seconds(pids) - before) * 1e6 / figures["ops"]
    return figures


def warm_up(command: str, pids: list[int], seconds: int) -> None:
    """Repeats a load until a JVM has compiled it, which takes minutes on busy cores."""
    while True:
        before = compiler_seconds(pids[0])
        load(f"{command} -duration {seconds}s", pids)
        if compiler_seconds(pids[0]) - before < seconds * COMPILER_IDLE:
            return


def measure(name: str, server: Server, tools: Path, options: argparse.Namespace) -> None:
    port = CQL_PORT if server.api == "cql" else DYNAMO_PORT
    shape = f"-keys {options.keys * server.scale} -tables {server.tables} -rf {len(server.commands)}"
    if server.api == "dynamo":
        shape = f"-keys {options.keys // 10} -conns 32"

    def yardstick(workload: str) -> str:
        client = "gocql" if workload.startswith("gocql ") else server.api
        return f"{tools}/yardstick {client} -addr 127.0.0.1:{port} {shape} -workload {workload.removeprefix(client)}"

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        nodes = enumerate(server.commands, 1)
        pids = [stack.enter_context(running(command, folder, f"127.0.0.{n}", port)) for n, command in nodes]
        time.sleep(1)  # a port opens a moment before its node has joined
        load(yardstick("fill"), pids)
        for command in server.settle:
            subprocess.run(command.split(), check=True, stdout=subprocess.DEVNULL)
        if server.settle:
            files = [f for f in folder.rglob("*") if f.suffix in (".sst", ".db") and "yardstick" in str(f)]
            print(f"| {name} | disk: {sum(f.stat().st_size for f in files) / 2**20:.0f} MiB | | | | |", flush=True)
        for workload in server.workloads:
            warm_up(yardstick(workload), pids, server.warm_seconds)
            runs = [load(f"{yardstick(workload)} -duration {options.seconds}s", pids) for _ in range(options.runs)]
            columns = {"cpu_us": ".1f", "ops_per_s": ",.0f", "p99_ms": ".1f", "server_peak_rss_mb": ".0f"}
            cells = [format(statistics.median(run[key] for run in runs), spec) for key, spec in columns.items()]
            print("|", " | ".join([name, workload, *cells]), "|", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tools = Path(scratch)
        known = servers(tools)
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("servers", nargs="*", help=f"any of {', '.join(known)}; all by default")
        parser.add_argument("--seconds", type=int, default=10, help="length of each run")
        parser.add_argument("--runs", type=int, default=3, help="runs of each workload, of which the median is shown")
        parser.add_argument("--keys", type=int, default=1_000_000, help="rows for CQL; DynamoDB gets a tenth")
        options = parser.parse_args()
        if unknown := set(options.servers) - set(known):
            parser.error(f"no server {', '.join(unknown)}")
        subprocess.run(["go", "build", "-o", tools, "../cmd/anillo", "./yardstick"], cwd=BENCH, check=True)
        print("| server | workload | CPU µs a request | requests a second | p99 ms | peak MiB |\n" + "|---" * 6 + "|")
        for name in options.servers or known:
            measure(name, known[name], tools, options)


if __name__ == "__main__":
    main()
