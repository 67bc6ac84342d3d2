import os
import time
import typing
import unittest
from datetime import datetime, timedelta, timezone
from pathlib import Path

import anillodb
import boto3
import pytest
from botocore.config import Config
from cassandra import Unavailable
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile
from cassandra.policies import FallthroughRetryPolicy


def orders_of(node):
    no_retries = Config(retries={"total_max_attempts": 1})
    return boto3.resource("dynamodb", **node.boto3, config=no_retries).Table("orders-test")


@pytest.fixture(scope="session")
def orders(anillo_session):
    return orders_of(anillo_session)


@pytest.fixture(scope="session")
def cql(anillo_session):
    profiles = {EXEC_PROFILE_DEFAULT: ExecutionProfile(retry_policy=FallthroughRetryPolicy())}
    with Cluster(**anillo_session.cassandra, execution_profiles=profiles) as cluster:
        yield cluster.connect("shop")


def names(cql):
    return sorted(row.name for row in cql.execute("SELECT name FROM users"))


@pytest.mark.parametrize("repeat", range(4))
def test_each_test_starts_from_init(anillo, cql, orders, repeat):
    Path(f"node-{anillo.pid}").touch()
    assert names(cql) == ["Ada"]
    assert orders.scan()["Items"] == []
    assert anillo.advance("1h") < datetime.now(timezone.utc) + timedelta(hours=2)
    cql.execute("INSERT INTO users (id, name) VALUES (2, 'Bob')")
    orders.put_item(Item={"id": "1"})
    anillo.fail("throttle", 100)


def test_save_restore_and_reset(anillo, cql):
    anillo.save()
    cql.execute("INSERT INTO users (id, name) VALUES (2, 'Bob')")
    anillo.save("two")
    anillo.reset()
    assert names(cql) == []
    anillo.restore("two")
    assert names(cql) == ["Ada", "Bob"]
    anillo.restore()
    with anillo.isolated():
        anillo.reset()
    assert names(cql) == ["Ada"]


def test_clock(anillo, cql):
    cql.execute("INSERT INTO users (id, name) VALUES (2, 'Bob') USING TTL 3600")
    assert anillo.advance(timedelta(days=2)) > datetime.now(timezone.utc) + timedelta(days=1)
    assert names(cql) == ["Ada"]
    assert anillo.reset_clock() <= datetime.now(timezone.utc)


def test_failures(anillo, cql, orders):
    anillo.fail("throttle", table="orders-test", only="write")
    orders.scan()
    with pytest.raises(orders.meta.client.exceptions.ProvisionedThroughputExceededException):
        orders.put_item(Item={"id": "1"})
    anillo.fail("unavailable")
    with pytest.raises(Unavailable):
        names(cql)
    anillo.fail("latency", delay=timedelta(milliseconds=50))
    started = time.monotonic()
    names(cql)
    assert time.monotonic() - started >= 0.05


def test_the_node_knows_every_failure(anillo):
    for failure in typing.get_args(anillodb.Failure):
        anillo.fail(failure, delay="1ms" if failure == "latency" else None)
    assert anillo.failures_left() == 9
    anillo.cancel_failures()
    assert anillo.failures_left() == 0


def test_scopes(anillo, cql):
    mine, theirs = anillo.scope(namespace="mine"), anillodb.Node(anillo.handover).scope(namespace="theirs")
    for node in mine, theirs:
        orders_of(node).put_item(Item={"id": "1"})
    mine.reset()
    assert [orders_of(node).scan()["Count"] for node in (mine, theirs)] == [0, 1]
    assert names(cql) == ["Ada"]
    anillo.scope(keyspace="shop").reset()
    assert names(cql) == []
    assert orders_of(theirs).scan()["Count"] == 1
    theirs.scope(keyspace="shop").reset()
    assert orders_of(theirs).scan()["Count"] == 0


def test_errors_are_the_servers(anillo):
    with pytest.raises(anillodb.AnilloError, match="never saved é"):
        anillo.restore("never saved é")
    with pytest.raises(anillodb.AnilloError, match="missing.cql"):
        anillodb.start("missing.cql")


def test_flags_and_login(anillo, monkeypatch):
    assert anillo.datacenter == "east"
    monkeypatch.setenv("ANILLO_SUPERUSER_PASSWORD", "sesame")
    monkeypatch.setenv("http_proxy", anillo.dynamodb_url)  # which would refuse a control
    monkeypatch.delenv("no_proxy", raising=False)
    with anillodb.start(flags=["--auth"]) as node:
        node.reset()
    with pytest.raises(ProcessLookupError):
        os.kill(node.pid, 0)
    with pytest.raises(anillodb.AnilloError, match="did not answer"):
        node.reset()


class WithUnittest(unittest.TestCase):
    def test_options(self):
        init = [Path("notes.cql"), "template.yaml"]
        node = anillodb.start(init, init_params={"Stage": "test"}, init_keyspace="diary")
        self.addCleanup(node.close)
        self.assertEqual(orders_of(node).scan()["Count"], 0)
        with Cluster(**node.cassandra) as cluster:
            self.assertEqual(list(cluster.connect().execute("SELECT * FROM diary.notes")), [])
