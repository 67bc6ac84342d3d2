// A node's addresses and test controls.
import { request } from "node:http";
import { text } from "node:stream/consumers";

const controlTimeoutMs = 60_000;

export type Failure =
  | "timeout"
  | "throttle"
  | "unavailable"
  | "timeout-applied"
  | "partial-batch"
  | "conflict"
  | "stale-read"
  | "index-lag"
  | "latency";

/** Milliseconds, or such as "48h". */
export type Duration = number | string;

export interface FailureOptions {
  /** How many requests meet the failure; 1 by default. */
  count?: number;
  table?: string;
  only?: "read" | "write";
  delay?: Duration;
}

export interface Scope {
  keyspace?: string;
  /** An access key. */
  namespace?: string;
}

/** A node did not start, or a control failed. The message is the server's, if it gave one. */
export class AnilloError extends Error {
  override name = "AnilloError";
}

/** A running node, known by the line of JSON that it handed over. Another process may have started it. */
export class AnilloNode {
  readonly handover: string;
  readonly host: string;
  readonly cqlPort: number;
  readonly datacenter: string;
  readonly dynamodbUrl: string;
  readonly adminUrl: string;
  readonly pid: number;
  private readonly headers: Record<string, string>;
  private limits: Scope = {};

  constructor(handover: string) {
    const fields = JSON.parse(handover);
    if (fields.error) throw new AnilloError(fields.error);
    this.handover = handover;
    this.host = fields.host;
    this.cqlPort = fields.cql_port;
    this.datacenter = fields.datacenter;
    this.dynamodbUrl = fields.dynamodb_url;
    this.adminUrl = fields.admin_url;
    this.pid = fields.pid;
    this.headers = fields.authorization ? { authorization: fields.authorization } : {};
  }

  /** The options of cassandra-driver's Client. */
  get cassandra() {
    return { contactPoints: [this.host], protocolOptions: { port: this.cqlPort }, localDataCenter: this.datacenter };
  }

  /** The options of DynamoDBClient and DynamoDBStreamsClient. */
  get dynamodb() {
    const credentials = { accessKeyId: this.limits.namespace ?? "anillo", secretAccessKey: "anillo" };
    return { endpoint: this.dynamodbUrl, region: "us-east-1", credentials };
  }

  /**
   * The same node, with controls that reach only a keyspace or a namespace, which is also its access key.
   * What is not given stays as it is.
   */
  scope(scope: Scope): AnilloNode {
    const scoped = new AnilloNode(this.handover);
    scoped.limits = { ...this.limits, ...scope };
    return scoped;
  }

  /** Saves the schema, the data, the streams and the clock. */
  async save(name?: string): Promise<void> {
    await this.control("save", { name });
  }

  /** Returns to a saved state, and cancels waiting failures. */
  async restore(name?: string): Promise<void> {
    await this.control("restore", { name });
  }

  /** Empties every table, and cancels waiting failures. */
  async reset(): Promise<void> {
    await this.control("reset", {});
  }

  /** Moves the clock forward, and returns its time. */
  advance(by: Duration): Promise<Date> {
    return this.moveClock({ advance: duration(by) });
  }

  /** Sets the clock back to real time, and returns that. */
  resetClock(): Promise<Date> {
    return this.moveClock({ reset: true });
  }

  /** Makes the next matching requests meet a failure. */
  async fail(failure: Failure, options: FailureOptions = {}): Promise<void> {
    await this.control("fail", { ...options, failure, count: options.count ?? 1, delay: duration(options.delay) });
  }

  /** How many requests the failures have yet to strike. At zero, the code under test has met them all. */
  async failuresLeft(): Promise<number> {
    const { waiting } = await this.control<{ waiting: { count: number; struck: number }[] }>("failures", {});
    return waiting.reduce((sum, { count, struck }) => sum + count - struck, 0);
  }

  /** Ends the failures that have yet to happen, and keeps the data. */
  async cancelFailures(): Promise<void> {
    await this.control("failures", { cancel: true });
  }

  private async moveClock(members: object): Promise<Date> {
    const { now } = await this.control<{ now: string }>("clock", members);
    return new Date(now);
  }

  private async control<Answer>(route: string, members: object): Promise<Answer> {
    const answer = await this.post(route, JSON.stringify({ ...members, ...this.limits }))
      .then(JSON.parse)
      .catch((cause) => ({ error: `the node at ${this.adminUrl} did not answer ${route}: ${cause.message}` }));
    if (answer.error) throw new AnilloError(answer.error);
    return answer;
  }

  private post(route: string, body: string): Promise<string> {
    // Without the global agent there is no proxy, and no idle connection.
    const options = { method: "POST", agent: false, headers: this.headers, timeout: controlTimeoutMs };
    return new Promise((resolve, reject) => {
      const sent = request(`${this.adminUrl}/api/test/${route}`, options, (response) => resolve(text(response)));
      sent.on("timeout", () => sent.destroy(new Error("timed out")));
      sent.on("error", reject);
      sent.end(body);
    });
  }
}

function duration(span: Duration | undefined): string | undefined {
  return typeof span === "number" ? `${span}ms` : span;
}
