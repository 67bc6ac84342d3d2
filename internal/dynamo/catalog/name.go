package catalog

import "strings"

// AWS's limits on the name of a table or index.
const (
	MinNameLength = 3
	MaxNameLength = 255
)

// ValidName reports whether a table or index can have the name.
func ValidName(name string) bool {
	return MinNameLength <= len(name) && len(name) <= MaxNameLength && OnlyNameRunes(name)
}

// OnlyNameRunes reports whether text has nothing but the characters of names.
func OnlyNameRunes(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !isNameRune(r) })
}

func isNameRune(r rune) bool {
	return 'a' <= r|0x20 && r|0x20 <= 'z' || '0' <= r && r <= '9' || r == '_' || r == '.' || r == '-'
}
