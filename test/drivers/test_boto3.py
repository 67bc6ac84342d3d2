"""A single-table design through boto3, and what an access key may do."""

import os
import subprocess
from decimal import Decimal

import boto3
import pytest
from boto3.dynamodb.conditions import Key
from botocore.exceptions import ClientError


def anillo(binary, node, *arguments):
    login = ["--user", node.user, "--tls-ca", node.certificate]
    environment = {**os.environ, "ANILLO_PASSWORD": node.password}
    return subprocess.check_output([binary, *arguments, *login], env=environment, text=True)


def connect(binary, node, role, secret=None):
    key_id, real_secret = "any", "any"
    if node.certificate:
        shown = anillo(binary, node, "key", "create", role, "--host", node.admin_address)
        key_id, real_secret = (line.split("=", 1)[1] for line in shown.split())
    session = boto3.Session(key_id, secret or real_secret, region_name="eu-west-1")
    return session.resource("dynamodb", endpoint_url=node.dynamo_url, verify=str(node.certificate))


def keys(partition, sort):
    return [{"AttributeName": partition, "KeyType": "HASH"}, {"AttributeName": sort, "KeyType": "RANGE"}]


@pytest.fixture
def table(binary, node):
    everything = {"ProjectionType": "ALL"}
    table = connect(binary, node, node.user).create_table(
        TableName="app",
        BillingMode="PAY_PER_REQUEST",
        KeySchema=keys("pk", "sk"),
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk", "ref", "due")],
        GlobalSecondaryIndexes=[
            {"IndexName": "by_ref", "KeySchema": keys("ref", "sk"), "Projection": everything},
            {"IndexName": "unpaid", "KeySchema": keys("pk", "due"), "Projection": everything},
        ],
    )
    table.wait_until_exists()
    with table.batch_writer() as batch:
        batch.put_item({"pk": "ORG#1", "sk": "PROFILE", "ref": "PLAN#team"})
        batch.put_item({"pk": "ORG#1", "sk": "MEMBER#7", "ref": "USER#7", "roles": {"owner"}})
        for day in ("08-30", "09-01", "09-15"):
            batch.put_item({"pk": "ORG#1", "sk": f"INVOICE#2026-{day}", "total": Decimal("9.90"), "due": day})
    return table


def test_single_table_design(table):
    def found(condition, **more):
        return [item["sk"] for item in table.query(KeyConditionExpression=condition, **more)["Items"]]

    org = Key("pk").eq("ORG#1")
    assert len(found(org)) == 5
    assert found(org & Key("sk").begins_with("INVOICE#2026-09")) == ["INVOICE#2026-09-01", "INVOICE#2026-09-15"]
    assert found(Key("ref").eq("USER#7"), IndexName="by_ref") == ["MEMBER#7"]
    assert found(Key("ref").eq("PLAN#team"), IndexName="by_ref") == ["PROFILE"]
    paid = {"pk": "ORG#1", "sk": "INVOICE#2026-09-01"}
    after = table.update_item(Key=paid, UpdateExpression="REMOVE due", ReturnValues="ALL_NEW")
    assert after["Attributes"] == {**paid, "total": Decimal("9.9")}
    assert found(org, IndexName="unpaid") == ["INVOICE#2026-08-30", "INVOICE#2026-09-15"]


@pytest.mark.parametrize("node", ["login-and-tls"], indirect=True)
def test_signatures_and_permissions(binary, node, table):
    grants = "CREATE ROLE reader WITH LOGIN = true; GRANT SELECT ON dynamodb.app TO reader"
    anillo(binary, node, "shell", "--host", f"127.0.0.1:{node.port}", "-e", grants)
    reader = connect(binary, node, "reader").Table("app")
    assert reader.scan()["Count"] == 5
    with pytest.raises(ClientError, match="AccessDeniedException"):
        reader.put_item(Item={"pk": "a", "sk": "b"})
    with pytest.raises(ClientError, match="AccessDeniedException"):
        reader.delete()
    with pytest.raises(ClientError, match="InvalidSignatureException"):
        connect(binary, node, "reader", secret="wrong").Table("app").scan()
