package shop;

import com.github.anillodb.Anillo;

/** Prints the milliseconds that the extension takes before a JVM's first class, and before its second. */
class Ready {
  public static void main(String[] arguments) {
    for (int i = 0; i < 2; i++) {
      long started = System.nanoTime();
      try (Anillo node = Anillo.builder().init("schema.cql", "template.yaml").start()) {
        node.save();
        System.out.println((System.nanoTime() - started) / 1e6);
      }
    }
  }
}
