// Prints the milliseconds that useAnillo takes before the first test.
import { start } from "anillodb";

const started = performance.now();
await start({ init: ["schema.cql", "template.yaml"] }).save();
console.log(performance.now() - started);
