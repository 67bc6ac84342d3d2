package com.github.anillodb;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;

/** A failure, and the requests that are to meet it: by default the next one. It is immutable. */
public final class Failure {
  public static final Failure TIMEOUT = named("timeout");
  public static final Failure THROTTLE = named("throttle");
  public static final Failure UNAVAILABLE = named("unavailable");
  public static final Failure TIMEOUT_APPLIED = named("timeout-applied");
  public static final Failure PARTIAL_BATCH = named("partial-batch");
  public static final Failure CONFLICT = named("conflict");
  public static final Failure STALE_READ = named("stale-read");
  public static final Failure INDEX_LAG = named("index-lag");
  public static final Failure LATENCY = named("latency");

  final Map<String, Object> members;

  private Failure(Map<String, Object> members) {
    this.members = members;
  }

  private static Failure named(String name) {
    return new Failure(Map.of("failure", name, "count", 1));
  }

  /** Sets how many requests meet the failure. */
  public Failure count(int count) {
    return with("count", count);
  }

  /** Limits the failure to a table, named with or without its keyspace. */
  public Failure table(String table) {
    return with("table", table);
  }

  /** Limits the failure to reads. */
  public Failure onlyReads() {
    return with("only", "read");
  }

  /** Limits the failure to writes. */
  public Failure onlyWrites() {
    return with("only", "write");
  }

  /** Sets the latency to add. */
  public Failure delay(Duration delay) {
    return with("delay", AnilloNode.format(delay));
  }

  private Failure with(String name, Object value) {
    Map<String, Object> changed = new HashMap<>(members);
    changed.put(name, value);
    return new Failure(changed);
  }
}
