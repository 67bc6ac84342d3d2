package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.github.anillodb.Anillo;
import com.github.anillodb.AnilloExtension;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.extension.RegisterExtension;

class NodePerTestTest {
  static Set<Long> seen = ConcurrentHashMap.newKeySet();

  @RegisterExtension AnilloExtension anillo = Anillo.builder().extension();

  @RepeatedTest(3)
  void hasItsOwnNode() throws IOException {
    Files.writeString(Path.of("node-" + anillo.pid()), "");
    assertTrue(seen.add(anillo.pid()));
  }

  @AfterAll
  static void allHaveEnded() {
    assertEquals(List.of(), seen.stream().flatMap(pid -> ProcessHandle.of(pid).stream()).toList());
  }
}
