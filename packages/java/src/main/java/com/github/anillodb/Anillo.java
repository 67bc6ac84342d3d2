package com.github.anillodb;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;

/** A throw-away node for tests, which speaks CQL and the DynamoDB API. It ends with the JVM. */
public final class Anillo extends AnilloNode implements AutoCloseable {
  private final NodeProcess process;

  private Anillo(NodeProcess process) {
    super(process, Map.of());
    this.process = process;
  }

  /** Begins to describe a node. */
  public static Builder builder() {
    return new Builder();
  }

  /** Returns a JUnit extension that undoes what each test does to this node, and never stops it. */
  public AnilloExtension extension() {
    return new AnilloExtension(process);
  }

  /** Stops the node. Its data is lost. */
  @Override
  public void close() {
    process.close();
  }

  /** The options of a node. */
  public static final class Builder {
    private final List<String> flags = new ArrayList<>();

    private Builder() {}

    /** Adds files or folders of CQL, DynamoDB definitions and seed data. */
    public Builder init(String... paths) {
      for (String path : paths) {
        flags.add("--init=" + path);
      }
      return this;
    }

    /** Gives a parameter of the templates. */
    public Builder initParam(String name, String value) {
      return flags("--init-param=" + name + "=" + value);
    }

    /** Names the keyspace in which CQL scripts start. */
    public Builder initKeyspace(String name) {
      return flags("--init-keyspace=" + name);
    }

    /** Gives each access key DynamoDB tables of its own. */
    public Builder namespaces() {
      return flags("--dynamo-namespaces");
    }

    /** Adds any of the flags that {@code anillo test-node --help} lists. */
    public Builder flags(String... more) {
      flags.addAll(List.of(more));
      return this;
    }

    /** Starts a node in memory, on free ports, and returns when it is ready. */
    public Anillo start() {
      NodeProcess process = new NodeProcess(flags);
      process.get();
      process.retain(); // so that no extension stops it
      return new Anillo(process);
    }

    /** Returns a node for a field that is marked {@code @RegisterExtension}. */
    public AnilloExtension extension() {
      return new AnilloExtension(new NodeProcess(flags));
    }
  }
}
