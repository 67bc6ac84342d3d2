package com.github.anillodb;

import java.util.Map;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeAllCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/**
 * A node for a field that is marked {@code @RegisterExtension}. It starts at its first use, so the
 * fields after it may connect.
 *
 * <p>In a static field it serves the class: what each test does to it is undone, and so parallel
 * tests take turns. In an instance field, each test has a node of its own.
 */
public final class AnilloExtension extends AnilloNode
    implements BeforeAllCallback, BeforeEachCallback, AfterEachCallback, AfterAllCallback {
  private static final String SAVED_STATE = "before-test";

  private final NodeProcess process;

  AnilloExtension(NodeProcess process) {
    super(process, Map.of());
    this.process = process;
  }

  @Override
  public void beforeAll(ExtensionContext context) {
    if (!isMarked(context)) {
      process.retain();
      mark(context);
    }
  }

  @Override
  public void beforeEach(ExtensionContext context) throws InterruptedException {
    if (isMarked(context)) {
      return;
    }
    process.turn.acquire();
    process.retain();
    try {
      save(SAVED_STATE);
    } catch (RuntimeException | Error e) {
      endTurn();
      throw e;
    }
    mark(context);
  }

  @Override
  public void afterEach(ExtensionContext context) {
    if (unmark(context)) {
      try {
        restore(SAVED_STATE);
      } finally {
        endTurn();
      }
    }
  }

  @Override
  public void afterAll(ExtensionContext context) {
    if (unmark(context)) {
      process.release();
    }
  }

  private void endTurn() {
    process.release();
    process.turn.release();
  }

  // A mark says that a class or test holds the node. It is needed because JUnit calls the later
  // callback even if the earlier failed or never ran, and because a node may have two extensions.
  private void mark(ExtensionContext context) {
    marks(context).put(context.getUniqueId(), true);
  }

  private boolean isMarked(ExtensionContext context) {
    return marks(context).get(context.getUniqueId()) != null;
  }

  private boolean unmark(ExtensionContext context) {
    return marks(context).remove(context.getUniqueId()) != null;
  }

  private ExtensionContext.Store marks(ExtensionContext context) {
    return context.getStore(ExtensionContext.Namespace.create(process));
  }
}
