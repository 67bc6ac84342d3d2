package com.github.anillodb;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.function.Supplier;

/**
 * Runs {@code anillo test-node} from the first time that its hand-over is asked for. The node ends
 * by itself when the JVM does.
 */
final class NodeProcess implements Supplier<String> {
  /** Held by the test that has the node to itself. */
  final Semaphore turn = new Semaphore(1);

  private final List<String> flags;
  private Process process;
  private String handover;
  private boolean closed;
  // The classes and tests that are running. Nested classes and subclasses share a field.
  private int users;

  NodeProcess(List<String> flags) {
    this.flags = List.copyOf(flags);
  }

  @Override
  public synchronized String get() {
    if (closed) {
      throw new AnilloException("the node has been closed");
    }
    if (handover == null) {
      try {
        handover = start();
      } catch (IOException e) {
        throw new AnilloException("anillo could not be run", e);
      } finally {
        if (handover == null) {
          stop();
        }
      }
    }
    return handover;
  }

  private String start() throws IOException {
    List<String> command = new ArrayList<>(List.of(Binary.path().toString(), "test-node"));
    command.addAll(flags);
    // The log goes to our own standard error, so there is no pipe for it to fill.
    process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    String line = new BufferedReader(new InputStreamReader(process.getInputStream(), UTF_8))
        .readLine();
    if (line == null) {
      throw new AnilloException("anillo ended before it was ready");
    }
    Json.read(line); // It throws the node's error.
    return line;
  }

  synchronized void close() {
    stop();
    closed = true;
  }

  synchronized void retain() {
    users++;
  }

  /** Stops the node after its last user. The next starts another. */
  synchronized void release() {
    users--;
    if (users == 0) {
      stop();
    }
  }

  private void stop() {
    if (process != null) {
      process.destroyForcibly().onExit().join();
    }
    process = null;
    handover = null;
  }
}
