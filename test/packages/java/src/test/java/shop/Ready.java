package shop;

import com.github.anillodb.Anillo;
import org.junit.jupiter.api.Test;

/** Prints the milliseconds that the extension takes before a JVM's first class, and before its second. */
class Ready {
  @Test
  void twice() {
    for (int i = 0; i < 2; i++) {
      long started = System.nanoTime();
      try (Anillo node = Anillo.builder().init("schema.cql", "template.yaml").start()) {
        node.save();
        System.out.println((System.nanoTime() - started) / 1e6);
      }
    }
  }
}
