package shop;

import com.github.anillodb.Anillo;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;

class Hang {
  @Test
  void waitsToBeKilled() throws Exception {
    Files.writeString(Path.of("hanging"), Anillo.builder().start().pid() + "\n");
    Thread.sleep(120_000);
  }
}
