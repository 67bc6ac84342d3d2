package shop;

import static org.junit.jupiter.api.Assertions.assertEquals;

import com.github.anillodb.Anillo;
import com.github.anillodb.AnilloExtension;
import com.github.anillodb.Failure;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.extension.RegisterExtension;

class LastingNodeTest {
  static Anillo node = Anillo.builder().start();
  static long pid = node.pid();

  // As if a base class had one too.
  @RegisterExtension static AnilloExtension inherited = node.extension();
  @RegisterExtension AnilloExtension anillo = node.extension();

  @RepeatedTest(3)
  void isUndone() {
    anillo.fail(Failure.TIMEOUT);
    assertEquals(1, anillo.failuresLeft());
  }

  @AfterAll
  static void outlivesItsExtensions() {
    assertEquals(pid, node.pid());
  }
}
