import { useAnillo } from "anillodb/vitest";
import { test } from "vitest";
import wait from "./wait.cjs";

test("hang", wait(useAnillo()), 120_000);
