import { test } from "node:test";
import { useAnillo } from "anillodb/node-test";
import wait from "./wait.cjs";

test("hang", wait(useAnillo()));
