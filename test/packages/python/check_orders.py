import boto3
from cassandra.cluster import Cluster


def test_orders(anillo):
    assert boto3.client("dynamodb", **anillo.boto3).list_tables()["TableNames"] == ["orders-test"]
    with Cluster(**anillo.cassandra) as cluster:
        assert cluster.connect().execute("SELECT name FROM shop.users").one().name == "Ada"
