package syntax

// isReserved reports whether a lower-case word must be quoted to serve as a name.
func isReserved(word string) bool {
	switch word {
	case "add", "allow", "alter", "and", "apply", "asc", "authorize", "batch", "begin", "by",
		"columnfamily", "create", "delete", "desc", "describe", "drop", "entries", "execute",
		"false", "from", "full", "grant", "if", "in", "index", "infinity", "insert", "into", "is",
		"keyspace", "limit", "materialized", "modify", "nan", "norecursive", "not", "null", "of",
		"on", "or", "order", "primary", "rename", "revoke", "schema", "select", "set", "table",
		"to", "token", "true", "truncate", "unlogged", "update", "use", "using", "view", "where", "with":
		return true
	}
	return false
}

func isNativeType(word string) bool {
	switch word {
	case "ascii", "bigint", "blob", "boolean", "counter", "date", "decimal", "double", "duration",
		"float", "inet", "int", "smallint", "text", "time", "timestamp", "timeuuid", "tinyint",
		"uuid", "varchar", "varint":
		return true
	}
	return false
}

// isReservedTypeName reports the names that Cassandra keeps for types it may add.
func isReservedTypeName(word string) bool {
	switch word {
	case "bitstring", "byte", "complex", "enum", "interval", "macaddr":
		return true
	}
	return false
}

// isSelectorWord reports the words that may name a column, but neither a type nor a function.
func isSelectorWord(word string) bool {
	switch word {
	case "cast", "count", "distinct", "json", "maxwritetime", "ttl", "writetime":
		return true
	}
	return false
}

func isPermission(word string) bool {
	switch word {
	case "alter", "authorize", "create", "describe", "drop", "execute", "modify", "select",
		"select_masked", "unmask":
		return true
	}
	return false
}

func isDigit(c byte) bool    { return c >= '0' && c <= '9' }
func isLetter(c byte) bool   { return c|0x20 >= 'a' && c|0x20 <= 'z' }
func isHex(c byte) bool      { return isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'f' }
func isWordByte(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' }
