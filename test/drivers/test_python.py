"""Sessions of the Python driver and its object mapper."""

import ssl
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import pytest
from cassandra import AlreadyExists, InvalidRequest
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import Cluster, Session
from cassandra.concurrent import execute_concurrent_with_args
from cassandra.cqlengine import columns, connection, management
from cassandra.cqlengine.models import Model
from cassandra.cqlengine.query import LWTException
from cassandra.protocol import SyntaxException
from cassandra.query import UNSET_VALUE, BatchStatement, dict_factory
from cassandra.util import Duration
from conftest import Node


def cluster_of(node: Node, **options: Any) -> Cluster:
    if node.certificate:
        context = ssl.create_default_context(cafile=node.certificate)
        options |= {
            "ssl_context": context,
            "ssl_options": {"server_hostname": "127.0.0.1"},
            "auth_provider": PlainTextAuthProvider(node.user, node.password),
        }
    return Cluster(port=node.port, **options)


@pytest.fixture
def session(node: Node) -> Iterator[Session]:
    with cluster_of(node) as cluster:
        session = cluster.connect("app")
        session.default_fetch_size = 2
        yield session


def minute(n: int) -> datetime:
    return datetime(2026, 9, 1, tzinfo=UTC) + timedelta(minutes=n)


def run(session: Session, text: str, *values: object) -> list[Any]:
    """Prepares and runs a statement, and returns its first column."""
    return [row[0] for row in session.execute(session.prepare(text), values)]


def test_time_series(session: Session) -> None:
    for i in range(20):
        run(session, "INSERT INTO readings (sensor, time, value) VALUES (?, ?, ?)", f"s{i % 2}", minute(i), i)
    since = "SELECT value FROM readings WHERE sensor = ? AND time >= ?"
    assert run(session, since, "s0", minute(10)) == [18, 16, 14, 12, 10]

    insert = session.prepare("INSERT INTO events (tenant, month, time, id) VALUES (?, ?, ?, ?)")
    assert insert.routing_key_indexes == [0, 1]
    batch = BatchStatement()
    for i in range(12):
        batch.add(insert, ("acme", "2026-09", minute(i // 3), i))
    session.execute(batch)
    between = "SELECT id FROM events WHERE tenant = ? AND month = ? AND time >= ? AND time < ?"
    assert run(session, between, "acme", "2026-09", minute(1), minute(3)) == [6, 7, 8, 3, 4, 5]


def test_links(session: Session) -> None:
    for i in range(7):
        run(session, "INSERT INTO links (code, url, owner) VALUES (?, ?, 'ana')", f"c{i}", f"url{i}")
        run(session, "INSERT INTO links_by_owner (owner, created, code) VALUES ('ana', ?, ?)", minute(i), f"c{i}")
        run(session, "UPDATE clicks SET total = total + ? WHERE code = 'c3'", i)
    run(session, "UPDATE links SET url = ? WHERE code = 'c3'", UNSET_VALUE)
    assert run(session, "SELECT url FROM links WHERE code = ?", "c3") == ["url3"]
    assert run(session, "SELECT code FROM links_by_owner WHERE owner = ? LIMIT ?", "ana", 3) == ["c6", "c5", "c4"]
    assert run(session, "SELECT total FROM clicks") == [21]


def test_one_of_fifty_wins(session: Session) -> None:
    claim = session.prepare("INSERT INTO links (code, owner) VALUES ('prize', ?) IF NOT EXISTS")
    results = execute_concurrent_with_args(session, claim, [[str(i)] for i in range(50)], concurrency=50)
    winners = [str(i) for i, (_, result) in enumerate(results) if result.was_applied]
    assert winners == run(session, "SELECT owner FROM links WHERE code = 'prize'")


@pytest.mark.parametrize("version", [3, 4, 5])
def test_values_in_every_version(node: Node, version: int) -> None:
    values = {
        "uuid": uuid.uuid4(),
        "decimal": Decimal("1.50"),
        "varint": -(2**100),
        "smallint": -7,
        "duration": Duration(1, 2, 3),
        "text": "ñ" * 200_000,
        "map<text, frozen<list<int>>>": {"a": [1, 2]},
        "tuple<int, text>": (1, None),
        "vector<float, 2>": [0.5, 1.5],
    }
    with cluster_of(node, protocol_version=version, compression="lz4") as cluster:
        session = cluster.connect("app")
        session.execute(f"CREATE TABLE v (k int PRIMARY KEY, {', '.join(f'c{i} {t}' for i, t in enumerate(values))})")
        for i, value in enumerate(values.values()):
            run(session, f"UPDATE v SET c{i} = ? WHERE k = 1", value)
            assert run(session, f"SELECT c{i} FROM v") == [value]


def test_schema_changes(session: Session) -> None:
    assert session.cluster.protocol_version == 5
    everything = session.prepare("SELECT * FROM links")
    session.execute("INSERT INTO links (code) VALUES ('a')")
    session.execute("ALTER TABLE links ADD clicks int")
    assert session.execute(everything).one()._fields == ("code", "clicks", "owner", "url")
    assert "clicks int" in session.cluster.metadata.keyspaces["app"].tables["links"].export_as_string()


def test_errors_and_tracing(session: Session) -> None:
    with pytest.raises(SyntaxException, match="line 1:0"):
        session.execute("SELEKT 1")
    with pytest.raises(InvalidRequest, match="ALLOW FILTERING"):
        session.execute("SELECT * FROM links WHERE url = 'x'")
    with pytest.raises(AlreadyExists):
        session.execute("CREATE TABLE links (code text PRIMARY KEY)")
    trace = session.execute("SELECT * FROM links", trace=True).get_query_trace()
    assert trace.parameters["query"] == "SELECT * FROM links"
    assert trace.events


class Order(Model):
    __keyspace__ = "app"
    customer = columns.Text(partition_key=True)
    number = columns.Integer(primary_key=True, clustering_order="DESC")
    status = columns.Text(index=True)
    goods = columns.List(columns.Text)


def test_object_mapper(session: Session, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CQLENG_ALLOW_SCHEMA_MANAGEMENT", "1")
    session.row_factory = dict_factory
    connection.register_connection("test", session=session, default=True)
    management.sync_table(Order)
    management.sync_table(Order)  # Finds nothing to change.
    for number in range(5):
        Order.create(customer="ana", number=number, status="new", goods=["tea"])
    Order.objects(customer="ana", number=3).update(status="paid", goods__append=["milk"])
    Order.get(customer="ana", number=4).delete()
    with pytest.raises(LWTException):
        Order.if_not_exists().create(customer="ana", number=0)
    assert [order.number for order in Order.objects(customer="ana")] == [3, 2, 1, 0]
    assert Order.objects(status="paid").get().goods == ["tea", "milk"]
