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
  // The classes and tests that are running. Nested classes and subclasses share the field.
  private int users;

  private AnilloExtension(NodeProcess process, int users) {
    super(process, Map.of());
    this.process = process;
    this.users = users;
  }

  static AnilloExtension owning(NodeProcess process) {
    return new AnilloExtension(process, 0);
  }

  static AnilloExtension borrowing(NodeProcess process) {
    return new AnilloExtension(process, 1);
  }

  @Override
  public void beforeAll(ExtensionContext context) {
    enter(context);
  }

  @Override
  public void beforeEach(ExtensionContext context) throws InterruptedException {
    process.turn.acquire();
    enter(context);
    save(SAVED_STATE);
    marks(context).put(context.getUniqueId() + SAVED_STATE, true);
  }

  @Override
  public void afterEach(ExtensionContext context) {
    // JUnit calls this even if beforeEach failed, or never ran because another extension failed.
    try {
      if (marks(context).remove(context.getUniqueId() + SAVED_STATE) != null) {
        restore(SAVED_STATE);
      }
    } finally {
      if (leave(context)) {
        process.turn.release();
      }
    }
  }

  @Override
  public void afterAll(ExtensionContext context) {
    leave(context);
  }

  private synchronized void enter(ExtensionContext context) {
    users++;
    marks(context).put(context.getUniqueId(), true);
  }

  /** Returns whether the context had entered. */
  private synchronized boolean leave(ExtensionContext context) {
    if (marks(context).remove(context.getUniqueId()) == null) {
      return false;
    }
    users--;
    if (users == 0) {
      process.stop();
    }
    return true;
  }

  private ExtensionContext.Store marks(ExtensionContext context) {
    return context.getStore(ExtensionContext.Namespace.create(this));
  }
}
