package com.github.anillodb;

/** A node did not start, or a control failed. The message is the server's, if it gave one. */
public final class AnilloException extends RuntimeException {
  private static final long serialVersionUID = 1;

  AnilloException(String message) {
    super(message);
  }

  AnilloException(String message, Throwable cause) {
    super(message + ": " + cause, cause);
  }
}
