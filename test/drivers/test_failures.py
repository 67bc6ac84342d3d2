"""Injected failures, as boto3 and the Python driver meet them with their default retries."""

import json
import subprocess
from urllib.request import urlopen

import boto3
import pytest
from cassandra import ConsistencyLevel, Unavailable, WriteTimeout, WriteType
from cassandra.cluster import Cluster, NoHostAvailable
from cassandra.query import SimpleStatement


def control(node, route, **body):
    with urlopen(f"http://{node.admin_address}/api/test/{route}", json.dumps(body).encode()) as answer:
        return json.load(answer)


@pytest.fixture
def node(serve):
    with serve("--in-memory", "--test-controls") as started:
        yield started


def orders_on(node, key="any"):
    session = boto3.Session(key, "any", region_name="eu-west-1")
    return session.resource("dynamodb", endpoint_url=node.dynamo_url).create_table(
        TableName="orders",
        BillingMode="PAY_PER_REQUEST",
        KeySchema=[{"AttributeName": "id", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "id", "AttributeType": "N"}],
    )


def test_boto3(node):
    table = orders_on(node)
    control(node, "fail", failure="stale-read", count=1)
    control(node, "fail", failure="partial-batch", count=3)
    with table.batch_writer() as batch:
        for i in range(60):
            batch.put_item({"id": i})
    assert [waiting["failure"] for waiting in control(node, "failures")["waiting"]] == ["stale-read"]
    assert [table.scan()["Count"], table.scan()["Count"]] == [0, 60]

    control(node, "fail", failure="timeout-applied", count=1)
    with pytest.raises(table.meta.client.exceptions.ConditionalCheckFailedException):
        table.put_item(Item={"id": 99}, ConditionExpression="attribute_not_exists(id)")
    control(node, "fail", failure="conflict", count=1)
    with pytest.raises(table.meta.client.exceptions.TransactionConflictException):
        table.delete_item(Key={"id": 99})
    control(node, "fail", failure="unavailable", count=2)
    found = table.get_item(Key={"id": 99})
    assert found["Item"] == {"id": 99}
    assert found["ResponseMetadata"]["RetryAttempts"] == 2


def test_a_failure_keeps_to_its_namespace_and_ends_with_a_restore(serve):
    with serve("--in-memory", "--test-controls", "--dynamo-namespaces") as node:
        tables = [orders_on(node, key) for key in ("ann", "bob", "eve")]
        control(node, "save", namespace="ann")
        for key in ("ann", "bob"):
            control(node, "fail", failure="stale-read", count=9, table="orders", namespace=key)

        def counts_after_put(number):
            for table in tables:
                table.put_item(Item={"id": number})
            return [table.scan()["Count"] for table in tables]

        assert counts_after_put(1) == [0, 0, 1]
        control(node, "restore", namespace="ann")
        assert counts_after_put(2) == [1, 0, 2]
        assert [(f["namespace"], f["struck"]) for f in control(node, "failures")["waiting"]] == [("bob", 2)]


def test_python_driver(node):
    with Cluster(port=node.port) as cluster:
        session = cluster.connect()
        session.execute("CREATE KEYSPACE app WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}")
        session.execute("CREATE TABLE app.locks (id int PRIMARY KEY)")
        for failure in ("stale-read", "conflict", "unavailable", "timeout-applied"):
            control(node, "fail", failure=failure, count=1, keyspace="app")
        lock, read = "INSERT INTO app.locks (id) VALUES (1) IF NOT EXISTS", "SELECT * FROM app.locks"
        with pytest.raises(WriteTimeout):
            session.execute(lock)
        with pytest.raises(NoHostAvailable) as refused:
            session.execute(lock)
        assert [type(error) for error in refused.value.errors.values()] == [Unavailable]
        with pytest.raises(WriteTimeout) as unknown:
            session.execute(lock)
        assert unknown.value.write_type == WriteType.CAS
        assert session.execute(read).all() == []
        assert len(session.execute(SimpleStatement(read, consistency_level=ConsistencyLevel.QUORUM)).all()) == 1


def test_latency_meets_the_request_timeout_of_cqlsh(node, binary, tmp_path):
    (tmp_path / "cqlsh").symlink_to(binary)
    command = [tmp_path / "cqlsh", "127.0.0.1", str(node.port), "--request-timeout=1", "-e"]
    schema = "CREATE KEYSPACE a WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};"
    subprocess.run([*command, schema + "CREATE TABLE a.t (id int PRIMARY KEY)"], check=True)
    control(node, "fail", failure="latency", count=1, delay="2m", only="write")
    script = "USE a; INSERT INTO t (id) VALUES (7); SELECT id FROM t"
    done = subprocess.run([*command, script], capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert "OperationTimedOut" in done.stderr
    assert "(1 rows)" in done.stdout
