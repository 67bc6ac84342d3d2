const { afterAll, afterEach, beforeAll, test } = require("@jest/globals");
const { useAnillo } = require("anillodb/jest");

require("../isolation.cjs")(useAnillo, { test, before: beforeAll, afterEach, after: afterAll });
