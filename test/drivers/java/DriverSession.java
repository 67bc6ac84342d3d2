package sessions;

import static sessions.Support.expect;

import com.datastax.oss.driver.api.core.CqlSession;
import com.datastax.oss.driver.api.core.cql.BatchStatement;
import com.datastax.oss.driver.api.core.cql.BatchType;
import com.datastax.oss.driver.api.core.cql.SimpleStatement;
import com.datastax.oss.driver.api.core.data.CqlDuration;
import com.datastax.oss.driver.api.core.data.CqlVector;
import java.time.Instant;
import java.util.List;
import java.util.Map;

public class DriverSession {
  public static void main(String[] args) throws Exception {
    try (var session = Support.builder(args).withKeyspace("app").build()) {
      expect(5, session.getContext().getProtocolVersion().getCode());
      pagedReadings(session);
      conditionsAndCounters(session);
      schemaAndTypes(session);
    }
  }

  static void pagedReadings(CqlSession session) {
    var insert = session.prepare("INSERT INTO readings (sensor, time, value) VALUES (?, ?, ?)");
    expect(List.of(0), insert.getPartitionKeyIndices());
    var batch = BatchStatement.builder(BatchType.LOGGED);
    for (int i = 0; i < 10; i++) {
      batch.addStatement(insert.bind("s", Instant.ofEpochSecond(i), (double) i));
    }
    session.execute(batch.build());
    var since = session.prepare("SELECT value FROM readings WHERE sensor = ? AND time >= ?");
    var rows = session.execute(since.bind("s", Instant.ofEpochSecond(5)).setPageSize(2));
    expect(List.of(9.0, 8.0, 7.0, 6.0, 5.0), rows.map(row -> row.getDouble(0)).all());

    // The driver routes by its own hash of the key, which must be the server's.
    var token = session.execute("SELECT token(sensor) FROM readings").one().getToken(0);
    expect(token, session.getMetadata().getTokenMap().orElseThrow().newToken(insert.bind("s").getRoutingKey()));
  }

  static void conditionsAndCounters(CqlSession session) {
    var claim = session.prepare("INSERT INTO links (code, owner) VALUES ('prize', ?) IF NOT EXISTS");
    expect(true, session.execute(claim.bind("ana")).wasApplied());
    expect("ana", session.execute(claim.bind("bo")).one().getString("owner"));
    session.execute("UPDATE clicks SET total = total + :n WHERE code = :code", Map.of("code", "c", "n", 3L));
    var traced = session.execute(SimpleStatement.newInstance("SELECT total FROM clicks").setTracing(true));
    expect(3L, traced.one().getLong(0));
    expect("Execute CQL3 query", traced.getExecutionInfo().getQueryTrace().getRequestType());
  }

  static void schemaAndTypes(CqlSession session) {
    var everything = session.prepare("SELECT * FROM links");
    session.execute("CREATE TYPE point (x int, y int)");
    session.execute("ALTER TABLE links ADD (place frozen<point>, lasts duration, embedding vector<float, 2>)");
    var point = session.getMetadata().getKeyspace("app").flatMap(k -> k.getUserDefinedType("point")).orElseThrow();
    var update = session.prepare("UPDATE links SET place = ?, lasts = ?, embedding = ? WHERE code = 'prize'");
    session.execute(update.bind(point.newValue(1, 2), CqlDuration.from("1h"), CqlVector.newInstance(0.5f, 1f)));
    var row = session.execute(everything.bind()).one();
    expect(2, row.getUdtValue("place").getInt("y"));
    expect(CqlDuration.from("60m"), row.getCqlDuration("lasts"));
    expect(CqlVector.newInstance(0.5f, 1f), row.getVector("embedding", Float.class));
  }
}
