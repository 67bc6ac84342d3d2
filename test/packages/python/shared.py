"""Workers that share the node whose hand-over is in HANDOVER."""

import os

import anillodb
import boto3
import pytest


@pytest.fixture(scope="session")
def anillo_session(worker_id):
    return anillodb.Node(os.environ["HANDOVER"]).scope(namespace=worker_id)


@pytest.mark.parametrize("repeat", range(20))
def test_each_test_has_the_table_to_itself(anillo, repeat):
    orders = boto3.resource("dynamodb", **anillo.boto3).Table("orders-dev")
    orders.put_item(Item={"id": str(repeat)})
    assert orders.scan()["Items"] == [{"id": str(repeat)}]
    anillo.fail("throttle", 100)
