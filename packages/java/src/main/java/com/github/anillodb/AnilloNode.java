package com.github.anillodb;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.EOFException;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.net.URI;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;

/** A node's addresses and test controls. A control that fails throws {@link AnilloException}. */
public class AnilloNode {
  private static final int CONTROL_TIMEOUT_MILLIS = 60_000;

  private final Supplier<String> handover;
  private final Map<String, String> scope;

  AnilloNode(Supplier<String> handover, Map<String, String> scope) {
    this.handover = handover;
    this.scope = scope;
  }

  /** Returns a node that another process started, given its {@link #handover()}. */
  public static AnilloNode of(String handover) {
    return new AnilloNode(() -> handover, Map.of());
  }

  /** Returns the line of JSON that the node printed when it was ready. */
  public String handover() {
    return handover.get();
  }

  /** Returns the address for CqlSessionBuilder.addContactPoint. */
  public InetSocketAddress contactPoint() {
    return new InetSocketAddress(field("host"), Integer.parseInt(field("cql_port")));
  }

  /** Returns the name for CqlSessionBuilder.withLocalDatacenter. */
  public String datacenter() {
    return field("datacenter");
  }

  /** Returns the address for DynamoDbClientBuilder.endpointOverride. */
  public URI dynamoDbUrl() {
    return URI.create(field("dynamodb_url"));
  }

  /** Returns the address of the console and the admin API. */
  public URI adminUrl() {
    return URI.create(field("admin_url"));
  }

  /** Returns the id of the node's process. */
  public long pid() {
    return Long.parseLong(field("pid"));
  }

  /** Returns the same node, with controls that reach only a keyspace. */
  public AnilloNode keyspace(String name) {
    return scoped("keyspace", name);
  }

  /** Returns the same node, with controls that reach only the tables of an access key. */
  public AnilloNode namespace(String accessKey) {
    return scoped("namespace", accessKey);
  }

  /** Saves the schema, the data, the streams and the clock. */
  public void save() {
    control("save", Map.of());
  }

  /** Saves them under a name. */
  public void save(String name) {
    control("save", Map.of("name", name));
  }

  /** Returns to the saved state, and cancels waiting failures. */
  public void restore() {
    control("restore", Map.of());
  }

  /** Returns to the state that was saved under a name, and cancels waiting failures. */
  public void restore(String name) {
    control("restore", Map.of("name", name));
  }

  /** Empties every table, and cancels waiting failures. */
  public void reset() {
    control("reset", Map.of());
  }

  /** Moves the clock forward, and returns its time. */
  public Instant advance(Duration by) {
    return Instant.parse((String) control("clock", Map.of("advance", format(by))).get("now"));
  }

  /** Sets the clock back to real time, and returns that. */
  public Instant resetClock() {
    return Instant.parse((String) control("clock", Map.of("reset", true)).get("now"));
  }

  /** Makes the next matching requests meet a failure. */
  public void fail(Failure failure) {
    control("fail", failure.members);
  }

  /** Returns how many requests the failures have yet to strike. */
  public long failuresLeft() {
    long left = 0;
    for (Object waiting : (List<?>) control("failures", Map.of()).get("waiting")) {
      Map<?, ?> failure = (Map<?, ?>) waiting;
      left += Long.parseLong((String) failure.get("count"));
      left -= Long.parseLong((String) failure.get("struck"));
    }
    return left;
  }

  /** Ends the failures that have yet to happen, and keeps the data. */
  public void cancelFailures() {
    control("failures", Map.of("cancel", true));
  }

  static String format(Duration duration) {
    return duration.toNanos() + "ns";
  }

  private AnilloNode scoped(String kind, String name) {
    Map<String, String> narrower = new HashMap<>(scope);
    narrower.put(kind, Objects.requireNonNull(name, kind));
    return new AnilloNode(handover, narrower);
  }

  private String field(String name) {
    return (String) Json.read(handover()).get(name);
  }

  private Map<String, Object> control(String route, Map<String, ?> members) {
    Map<String, Object> body = new HashMap<>(members);
    body.putAll(scope);
    try {
      return Json.read(post("/api/test/" + route, Json.write(body).getBytes(UTF_8)));
    } catch (IOException e) {
      throw new AnilloException("the node at " + adminUrl() + " did not answer " + route, e);
    }
  }

  // The JDK's HTTP clients take longer to load than the node takes to start. In HTTP/1.0 the
  // answer is all that follows the headers, and a refusal says so in its JSON.
  private String post(String path, byte[] body) throws IOException {
    URI admin = adminUrl();
    String authorization = field("authorization");
    String head = "POST " + path + " HTTP/1.0\r\n"
        + "Host: " + admin.getAuthority() + "\r\n"
        + (authorization == null ? "" : "Authorization: " + authorization + "\r\n")
        + "Content-Length: " + body.length + "\r\n\r\n";
    try (Socket socket = new Socket(Proxy.NO_PROXY)) {
      socket.setSoTimeout(CONTROL_TIMEOUT_MILLIS);
      socket.setTcpNoDelay(true);
      socket.connect(new InetSocketAddress(admin.getHost(), admin.getPort()));
      socket.getOutputStream().write(head.getBytes(UTF_8));
      socket.getOutputStream().write(body);
      String answer = new String(socket.getInputStream().readAllBytes(), UTF_8);
      int endOfHeaders = answer.indexOf("\r\n\r\n");
      if (endOfHeaders < 0) {
        throw new EOFException("the connection was closed");
      }
      return answer.substring(endOfHeaders).trim();
    }
  }
}
