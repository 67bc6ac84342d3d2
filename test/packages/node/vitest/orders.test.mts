import { DynamoDB } from "@aws-sdk/client-dynamodb";
import { useAnillo } from "anillodb/vitest"; // or "anillodb/jest", or "anillodb/node-test"
import { expect, test } from "vitest";

const anillo = useAnillo({ init: ["schema.cql", "template.yaml"] });
const dynamodb = new DynamoDB(anillo.dynamodb);

test("has the template's table", async () => {
  expect((await dynamodb.listTables()).TableNames).toEqual(["orders-dev"]);
});
