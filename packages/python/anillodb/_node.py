"""A node's addresses and test controls."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta, timezone
from http.client import HTTPConnection, HTTPException
from typing import Any, Literal
from urllib.parse import urlsplit

Failure = Literal[
    "timeout",
    "throttle",
    "unavailable",
    "timeout-applied",
    "partial-batch",
    "conflict",
    "stale-read",
    "index-lag",
    "latency",
]

_CONTROL_TIMEOUT_SECONDS = 60


class AnilloError(Exception):
    """A node did not start, or a control failed. The text is the server's, if it gave one."""


class Node:
    """A running node, known by the line of JSON that it handed over. Another process may have started it."""

    def __init__(self, handover: str) -> None:
        fields = json.loads(handover)
        if "error" in fields:
            raise AnilloError(fields["error"])
        self.handover = handover
        self.host: str = fields["host"]
        self.cql_port: int = fields["cql_port"]
        self.datacenter: str = fields["datacenter"]
        self.dynamodb_url: str = fields["dynamodb_url"]
        self.admin_url: str = fields["admin_url"]
        self.pid: int = fields["pid"]
        self._headers = {"Authorization": fields["authorization"]} if "authorization" in fields else {}
        self._scope: dict[str, str] = {}
        self._depth = 0

    @property
    def cassandra(self) -> dict[str, Any]:
        """The arguments of cassandra.cluster.Cluster."""
        return {"contact_points": [self.host], "port": self.cql_port}

    @property
    def boto3(self) -> dict[str, Any]:
        """The arguments of boto3.client and boto3.resource, after "dynamodb"."""
        return {
            "endpoint_url": self.dynamodb_url,
            "region_name": "us-east-1",
            "aws_access_key_id": self._scope.get("namespace", "anillo"),
            "aws_secret_access_key": "anillo",
        }

    def scope(self, *, keyspace: str | None = None, namespace: str | None = None) -> "Node":
        """The same node, with controls that reach only a keyspace or a namespace, which is also its access key.

        What is not given stays as it is.
        """
        scoped = Node(self.handover)
        scoped._scope = self._scope | _given(keyspace=keyspace, namespace=namespace)
        return scoped

    def save(self, name: str | None = None) -> None:
        """Saves the schema, the data, the streams and the clock."""
        self._control("save", name=name)

    def restore(self, name: str | None = None) -> None:
        """Returns to a saved state, and cancels waiting failures."""
        self._control("restore", name=name)

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Undoes all that happens inside the block."""
        name = f"before-test-{self._depth}"
        self.save(name)
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            self.restore(name)

    def reset(self) -> None:
        """Empties every table, and cancels waiting failures."""
        self._control("reset")

    def advance(self, by: timedelta | str) -> datetime:
        """Moves the clock forward, by a timedelta or by such as "48h", and returns its time."""
        return _time(self._control("clock", advance=_duration(by))["now"])

    def reset_clock(self) -> datetime:
        """Sets the clock back to real time, and returns that."""
        return _time(self._control("clock", reset=True)["now"])

    def fail(
        self,
        failure: Failure,
        count: int = 1,
        *,
        table: str | None = None,
        only: Literal["read", "write"] | None = None,
        delay: timedelta | str | None = None,
    ) -> None:
        """Makes the next count matching requests meet a failure."""
        self._control("fail", failure=failure, count=count, table=table, only=only, delay=_duration(delay))

    def failures_left(self) -> int:
        """How many requests the failures have yet to strike. At zero, the code under test has met them all."""
        return sum(failure["count"] - failure["struck"] for failure in self._control("failures")["waiting"])

    def cancel_failures(self) -> None:
        """Ends the failures that have yet to happen, and keeps the data."""
        self._control("failures", cancel=True)

    def _control(self, route: str, **members: object) -> Any:
        body = _given(**members, **self._scope)
        # Unlike urllib, http.client heeds no proxy variables.
        connection = HTTPConnection(urlsplit(self.admin_url).netloc, timeout=_CONTROL_TIMEOUT_SECONDS)
        try:
            with closing(connection):
                connection.request("POST", f"/api/test/{route}", json.dumps(body).encode(), self._headers)
                response = connection.getresponse()
                answer = json.load(response)
        except (OSError, HTTPException, ValueError) as cause:
            raise AnilloError(f"the node at {self.admin_url} did not answer {route}: {cause}") from cause
        if response.status != 200:
            raise AnilloError(answer["error"])
        return answer


def _given(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def _duration(span: timedelta | str | None) -> str | None:
    return f"{span // timedelta(microseconds=1)}us" if isinstance(span, timedelta) else span


def _time(text: str) -> datetime:
    # Before Python 3.11, fromisoformat takes neither nanoseconds nor a Z.
    seconds, _, fraction = text.removesuffix("Z").partition(".")
    return datetime.fromisoformat(f"{seconds}.{fraction:0<6.6}").replace(tzinfo=timezone.utc)
