package shop;

import com.github.anillodb.Anillo;
import java.nio.file.Files;
import java.nio.file.Path;

/** Waits to be killed. */
class Hang {
  public static void main(String[] arguments) throws Exception {
    Files.writeString(Path.of("hanging"), Anillo.builder().start().pid() + "\n");
    Thread.sleep(120_000);
  }
}
