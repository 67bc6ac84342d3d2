package sheet

import "strings"

// AppendField appends a field of a file whose separator is a comma. Empty text
// is quoted, which tells it from an absent value.
func AppendField(dst []byte, text string) []byte {
	if text != "" && !strings.ContainsAny(text, ",\"\r\n") {
		return append(dst, text...)
	}
	return append(append(append(dst, '"'), strings.ReplaceAll(text, `"`, `""`)...), '"')
}

func looksLikeFormula(text string) bool {
	text = strings.TrimLeft(text, "'")
	return text != "" && strings.IndexByte("=+-@\t\r", text[0]) >= 0
}

// Defuse puts an apostrophe before text that a spreadsheet would run as a formula.
func Defuse(text string) string {
	if looksLikeFormula(text) {
		return "'" + text
	}
	return text
}

// Restore undoes Defuse.
func Restore(text string) string {
	if looksLikeFormula(text) {
		return strings.TrimPrefix(text, "'")
	}
	return text
}
