package com.github.anillodb;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;

/** As much JSON as a node and its tests exchange. A library could clash with the user's own. */
final class Json {
  private final String text;
  private int position;

  private Json(String text) {
    this.text = text;
  }

  /** Writes an object of scalars. */
  static String write(Map<String, ?> members) {
    StringJoiner object = new StringJoiner(",", "{", "}");
    for (Map.Entry<String, ?> member : members.entrySet()) {
      Object value = member.getValue();
      String written = value instanceof String ? quote((String) value) : value.toString();
      object.add(quote(member.getKey()) + ":" + written);
    }
    return object.toString();
  }

  private static String quote(String string) {
    StringBuilder quoted = new StringBuilder("\"");
    for (char c : string.toCharArray()) {
      if (c < ' ' || c == '"' || c == '\\') {
        quoted.append(String.format("\\u%04x", (int) c));
      } else {
        quoted.append(c);
      }
    }
    return quoted.append('"').toString();
  }

  /** Reads an object, with every scalar as text, or throws the error that it reports. */
  static Map<String, Object> read(String text) {
    Map<String, Object> members;
    try {
      members = new Json(text).object();
    } catch (IndexOutOfBoundsException | IllegalArgumentException e) {
      throw new AnilloException("a line of JSON was expected of the node, not: " + text);
    }
    if (members.containsKey("error")) {
      throw new AnilloException((String) members.get("error"));
    }
    return members;
  }

  private Object value() {
    switch (peek()) {
      case '{':
        return object();
      case '[':
        return array();
      case '"':
        return string();
      default:
        return literal();
    }
  }

  private Map<String, Object> object() {
    Map<String, Object> members = new HashMap<>();
    expect('{');
    while (peek() != '}') {
      if (!members.isEmpty()) {
        expect(',');
      }
      String name = string();
      expect(':');
      members.put(name, value());
    }
    expect('}');
    return members;
  }

  private List<Object> array() {
    List<Object> elements = new ArrayList<>();
    expect('[');
    while (peek() != ']') {
      if (!elements.isEmpty()) {
        expect(',');
      }
      elements.add(value());
    }
    expect(']');
    return elements;
  }

  private String literal() {
    int start = position;
    while (",]}".indexOf(text.charAt(position)) < 0) {
      position++;
    }
    return text.substring(start, position).trim();
  }

  private String string() {
    StringBuilder string = new StringBuilder();
    expect('"');
    for (char c = next(); c != '"'; c = next()) {
      string.append(c == '\\' ? escaped() : c);
    }
    return string.toString();
  }

  private char escaped() {
    char kind = next();
    if (kind != 'u') {
      return "\"\\/\b\f\n\r\t".charAt("\"\\/bfnrt".indexOf(kind));
    }
    position += 4;
    return (char) Integer.parseInt(text.substring(position - 4, position), 16);
  }

  private void expect(char wanted) {
    if (peek() != wanted) {
      throw new IllegalArgumentException();
    }
    position++;
  }

  private char peek() {
    while (Character.isWhitespace(text.charAt(position))) {
      position++;
    }
    return text.charAt(position);
  }

  private char next() {
    return text.charAt(position++);
  }
}
