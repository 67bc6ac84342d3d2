const { test } = require("@jest/globals");
const { useAnillo } = require("anillodb/jest");

test("hang", require("./wait.cjs")(useAnillo()), 120_000);
