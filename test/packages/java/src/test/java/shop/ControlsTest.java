package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.datastax.oss.driver.api.core.CqlSession;
import com.github.anillodb.Anillo;
import com.github.anillodb.AnilloException;
import com.github.anillodb.AnilloExtension;
import com.github.anillodb.AnilloNode;
import com.github.anillodb.Failure;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;
import org.junit.jupiter.api.function.Executable;
import software.amazon.awssdk.auth.credentials.AwsBasicCredentials;
import software.amazon.awssdk.awscore.retry.AwsRetryStrategy;
import software.amazon.awssdk.regions.Region;
import software.amazon.awssdk.services.dynamodb.DynamoDbClient;
import software.amazon.awssdk.services.dynamodb.model.AttributeValue;
import software.amazon.awssdk.services.dynamodb.model.ProvisionedThroughputExceededException;

class ControlsTest {
  @RegisterExtension
  static AnilloExtension anillo = Anillo.builder()
      .init("schema.cql", "template.yaml").initParam("Stage", "test").namespaces().flags("--dc=east").extension();

  @AutoClose static DynamoDbClient mine = client("mine");
  @AutoClose static CqlSession cql = CqlSession.builder()
      .addContactPoint(anillo.contactPoint()).withLocalDatacenter(anillo.datacenter()).build();

  static DynamoDbClient client(String accessKey) {
    return DynamoDbClient.builder()
        .endpointOverride(anillo.dynamoDbUrl())
        .region(Region.US_EAST_1)
        .credentialsProvider(() -> AwsBasicCredentials.create(accessKey, "any"))
        .overrideConfiguration(c -> c.retryStrategy(AwsRetryStrategy.doNotRetry()))
        .build();
  }

  static void put(DynamoDbClient client) {
    client.putItem(r -> r.tableName("orders-test").item(Map.of("id", AttributeValue.fromS("1"))));
  }

  static int orders(DynamoDbClient client) {
    return client.scan(r -> r.tableName("orders-test")).count();
  }

  static int users() {
    return cql.execute("SELECT * FROM shop.users").all().size();
  }

  static void assertFails(String words, Executable call) {
    String message = assertThrows(AnilloException.class, call).getMessage();
    assertTrue(message.contains(words), message);
  }

  @RepeatedTest(4)
  void eachTestStartsFromInit() throws IOException {
    Files.writeString(Path.of("node-" + anillo.pid()), "");
    assertEquals(List.of(1, 0), List.of(users(), orders(mine)));
    put(mine);
    cql.execute("INSERT INTO shop.users (id, name) VALUES (2, 'Bob')");
    anillo.fail(Failure.TIMEOUT.count(100));
  }

  @Test
  void savesRestoresAndResets() {
    anillo.save();
    put(mine);
    anillo.save("one");
    anillo.reset();
    assertEquals(List.of(0, 0), List.of(users(), orders(mine)));
    anillo.restore("one");
    assertEquals(List.of(1, 1), List.of(users(), orders(mine)));
    anillo.restore();
    assertEquals(List.of(1, 0), List.of(users(), orders(mine)));
  }

  @Test
  void movesTheClock() {
    cql.execute("INSERT INTO shop.users (id, name) VALUES (2, 'Bob') USING TTL 3600");
    assertTrue(anillo.advance(Duration.ofDays(2)).isAfter(Instant.now().plus(Duration.ofDays(1))));
    assertEquals(1, users());
    assertTrue(anillo.resetClock().isBefore(Instant.now().plusSeconds(1)));
  }

  @Test
  void fails() {
    anillo.fail(Failure.THROTTLE.table("orders-test").onlyWrites());
    assertEquals(0, orders(mine));
    assertThrows(ProvisionedThroughputExceededException.class, () -> put(mine));
    anillo.fail(Failure.LATENCY.delay(Duration.ofMillis(50)).onlyReads());
    long started = System.nanoTime();
    users();
    assertTrue(System.nanoTime() - started >= 50_000_000);
    List.of(Failure.UNAVAILABLE, Failure.TIMEOUT_APPLIED, Failure.PARTIAL_BATCH, Failure.CONFLICT,
        Failure.STALE_READ, Failure.INDEX_LAG).forEach(anillo::fail);
    assertEquals(6, anillo.failuresLeft());
    anillo.cancelFailures();
    assertEquals(0, anillo.failuresLeft());
  }

  @Test
  void limitsControlsToScopes() {
    try (DynamoDbClient theirs = client("theirs")) {
      put(mine);
      put(theirs);
      AnilloNode.of(anillo.handover()).namespace("mine").reset();
      assertEquals(List.of(1, 0, 1), List.of(users(), orders(mine), orders(theirs)));
      anillo.keyspace("shop").reset();
      assertEquals(List.of(0, 1), List.of(users(), orders(theirs)));
      anillo.namespace("theirs").keyspace("shop").reset();
      assertEquals(0, orders(theirs));
    }
  }

  @Nested
  class Inner {
    @Test
    void errorsAreTheServers() {
      assertFails("\"never saved <é>\"", () -> anillo.restore("never saved <é>"));
      assertFails("missing \"\\\n.cql", () -> Anillo.builder().init("missing \"\\\n.cql").start());
    }

    @Test
    void controlsLogIn() throws IOException {
      Path password = Files.writeString(Path.of("password"), "sesame");
      try (Anillo node = Anillo.builder().flags("--auth", "--superuser-password-file=" + password).start()) {
        assertEquals(0, node.failuresLeft());
      }
    }

    @Test
    void closedNodeIsGone() {
      Anillo node = Anillo.builder().init("notes.cql").initKeyspace("diary").start();
      long pid = node.pid();
      node.close();
      assertFalse(ProcessHandle.of(pid).isPresent());
      assertFails("closed", node::reset);
    }
  }
}
