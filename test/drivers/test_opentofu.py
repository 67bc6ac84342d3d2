"""The life of a production table under OpenTofu and Terraform's AWS provider."""

import os
import shutil
import subprocess
from pathlib import Path

import boto3
import pytest

TOFU = shutil.which("tofu")
SETTINGS = 'provider_installation {{\n  dev_overrides {{ "hashicorp/aws" = "{}" }}\n}}\n'


@pytest.mark.skipif(TOFU is None, reason="needs opentofu and terraform-provider-aws from conda-forge")
@pytest.mark.parametrize("node", ["plain"], indirect=True)
def test_apply_plan_add_an_index_and_destroy(node, tmp_path):
    (provider,) = Path(TOFU).parents[1].glob("plugins/*/hashicorp/aws/*/*")
    (tmp_path / "tofurc").write_text(SETTINGS.format(provider))
    shutil.copy(Path(__file__).parent / "opentofu" / "main.tf", tmp_path)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path),
        "TF_CLI_CONFIG_FILE": str(tmp_path / "tofurc"),
        "CHECKPOINT_DISABLE": "1",
        "AWS_ENDPOINT_URL": node.dynamo_url,  # for every service, since the provider also asks KMS for its default key
        "AWS_ACCESS_KEY_ID": "any",
        "AWS_SECRET_ACCESS_KEY": "any",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def tofu(*arguments):
        command = [TOFU, *arguments, "-no-color", "-input=false"]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    client = boto3.Session("any", "any", region_name="eu-west-1").client("dynamodb", endpoint_url=node.dynamo_url)
    route = {"origin": {"S": "LIS"}, "destination": {"S": "OSL"}, "day": {"S": "05-01"}, "weight": {"N": "2"}}

    assert "1 added" in tofu("apply", "-auto-approve")
    assert "No changes" in tofu("plan", "-detailed-exitcode")
    client.put_item(TableName="parcels", Item={"parcel": {"S": "a"}, "event": {"N": "1"}, **route})
    assert "0 added, 1 changed, 0 destroyed" in tofu("apply", "-auto-approve", "-var=by_route=true")
    assert "No changes" in tofu("plan", "-detailed-exitcode", "-var=by_route=true")
    assert client.scan(TableName="parcels", IndexName="by_route")["Count"] == 1
    assert "1 destroyed" in tofu("destroy", "-auto-approve", "-refresh=false", "-var=by_route=true")
    assert client.list_tables()["TableNames"] == []
