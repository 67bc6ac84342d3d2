// A throw-away Anillo node for tests, which speaks CQL and the DynamoDB API.
// This is CommonJS, which Jest can require and ES modules can import.
export { AnilloError, AnilloNode, type Duration, type Failure, type FailureOptions, type Scope } from "./node.js";
export { type NodeProcess, type Options, start } from "./process.js";
