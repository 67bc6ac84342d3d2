package com.github.anillodb;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Locale;

/** Unpacks this machine's binary from the jar, once, into the user's cache. */
final class Binary {
  private static final String SYSTEM = system();
  private static final String PLATFORM = SYSTEM + "-" + architecture();
  private static final String NAME = SYSTEM.equals("windows") ? "anillo.exe" : "anillo";
  private static final String CACHE_VARIABLE =
      SYSTEM.equals("windows") ? "LOCALAPPDATA" : "XDG_CACHE_HOME";

  private static Path unpacked;

  private Binary() {}

  static synchronized Path path() throws IOException {
    if (unpacked == null) {
      try {
        unpacked = inCache();
      } catch (IOException e) {
        // A container's user may have no home, or one that is read-only, full or noexec.
        unpacked = inTemporaryFolder();
      }
    }
    return unpacked;
  }

  private static Path inCache() throws IOException {
    String digest;
    try (InputStream in = resource("sha256")) {
      digest = new String(in.readAllBytes(), UTF_8);
    }
    // The name says what the content is, so versions never meet.
    Path binary = cache().resolve(digest).resolve(NAME);
    if (!binary.isAbsolute()) {
      throw new IOException(binary + " is not an absolute path");
    }
    if (!Files.isExecutable(binary)) {
      Files.createDirectories(binary.getParent());
      unpack(binary);
    }
    return binary;
  }

  private static Path inTemporaryFolder() throws IOException {
    Path folder = Files.createTempDirectory("anillodb-");
    Path binary = folder.resolve(NAME);
    folder.toFile().deleteOnExit();
    binary.toFile().deleteOnExit();
    unpack(binary);
    return binary;
  }

  // Other JVMs may be doing the same. The file gets its name only when it is whole.
  private static void unpack(Path binary) throws IOException {
    Path partial = Files.createTempFile(binary.getParent(), "partial-", null);
    try {
      partial.toFile().setExecutable(true);
      if (!Files.isExecutable(partial)) {
        throw new IOException("no program may run in " + binary.getParent()
            + ": set " + CACHE_VARIABLE + " to a folder that allows it");
      }
      try (InputStream in = resource(NAME);
          FileOutputStream out = new FileOutputStream(partial.toFile())) {
        in.transferTo(out);
        out.getFD().sync();
      }
      Files.move(partial, binary, ATOMIC_MOVE);
    } catch (IOException e) {
      // Windows refuses to replace a file that another JVM has unpacked and is running.
      if (!Files.isExecutable(binary)) {
        throw e;
      }
    } finally {
      Files.deleteIfExists(partial);
    }
  }

  private static InputStream resource(String name) {
    InputStream in = Binary.class.getResourceAsStream("bin/" + PLATFORM + "/" + name);
    if (in == null) {
      throw new AnilloException("this anillodb jar has no binary for " + PLATFORM);
    }
    return in;
  }

  private static Path cache() {
    String given = System.getenv(CACHE_VARIABLE);
    if (given != null && !given.isEmpty()) {
      return Path.of(given, "anillodb");
    }
    String usual = SYSTEM.equals("darwin") ? "Library/Caches" : ".cache";
    return Path.of(System.getProperty("user.home"), usual, "anillodb");
  }

  // The jar's folders have Go's names for systems and architectures.
  private static String system() {
    String name = System.getProperty("os.name").toLowerCase(Locale.ROOT);
    if (name.startsWith("windows")) {
      return "windows";
    }
    return name.startsWith("mac") ? "darwin" : name;
  }

  private static String architecture() {
    return System.getProperty("os.arch").replace("x86_64", "amd64").replace("aarch64", "arm64");
  }
}
