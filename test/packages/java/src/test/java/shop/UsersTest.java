package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.datastax.oss.driver.api.core.CqlSession;
import com.github.anillodb.Anillo;
import com.github.anillodb.AnilloExtension;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.RegisterExtension;

class UsersTest {
  @RegisterExtension static AnilloExtension anillo = Anillo.builder().init("schema.cql").extension();
  @AutoClose static CqlSession session = CqlSession.builder()
      .addContactPoint(anillo.contactPoint()).withLocalDatacenter(anillo.datacenter()).build();

  @Test
  void findsAda() {
    assertEquals("Ada", session.execute("SELECT name FROM shop.users").one().getString("name"));
  }
}
