package syntax

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken     tokenKind = iota
	wordToken              // a keyword or a bare name; text is in lower case
	quotedToken            // a name in double quotes
	literalToken           // a constant
	symbolToken
	badToken // text says what is wrong
)

type token struct {
	kind       tokenKind
	literal    LiteralKind
	text       string
	start, end int
}

// is reports whether the token is the given keyword or symbol.
func (t token) is(text string) bool {
	return (t.kind == wordToken || t.kind == symbolToken) && t.text == text
}

func (t token) isLiteral(kind LiteralKind) bool { return t.kind == literalToken && t.literal == kind }

// isName reports whether the token can name a column, a table or a keyspace.
func (t token) isName() bool {
	return t.kind == quotedToken || t.kind == wordToken && !isReserved(t.text)
}

// scan returns the first token at or after offset. It keeps no state, so the
// parser looks ahead by calling it and goes back by keeping a token.
func scan(src string, offset int) token {
	offset = skipSpace(src, offset)
	tok := firstToken(src[offset:])
	tok.start, tok.end = offset, offset+tok.end
	return tok
}

// skipSpace skips white space and comments, but stops at an unclosed comment.
func skipSpace(src string, i int) int {
	for i < len(src) {
		switch rest := src[i:]; {
		case rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\n' || rest[0] == '\r':
			i++
		case strings.HasPrefix(rest, "--") || strings.HasPrefix(rest, "//"):
			n := strings.IndexAny(rest, "\r\n")
			if n < 0 {
				return len(src)
			}
			i += n
		case strings.HasPrefix(rest, "/*"):
			n := strings.Index(rest[2:], "*/")
			if n < 0 {
				return i
			}
			i += n + len("/**/")
		default:
			return i
		}
	}
	return i
}

func firstToken(s string) token {
	switch {
	case s == "":
		return token{kind: endToken}
	case s[0] == '\'':
		return quoted(s, token{kind: literalToken, literal: String})
	case s[0] == '"':
		return quoted(s, token{kind: quotedToken})
	case strings.HasPrefix(s, "$$"):
		text, _, closed := strings.Cut(s[2:], "$$")
		if !closed {
			return token{kind: badToken, text: "the string has no closing $$", end: len(s)}
		}
		return token{kind: literalToken, literal: String, text: text, end: len(text) + len("$$$$")}
	case strings.HasPrefix(s, "/*"):
		return token{kind: badToken, text: "the comment has no closing */", end: len(s)}
	}
	// The longest match wins, and a constant wins a tie: P1D is a duration, P1Day a name.
	kind, n := constant(s)
	if isLetter(s[0]) {
		if length := span(s, isWordByte); length > n {
			return word(s[:length])
		}
	}
	if n > 0 {
		return token{kind: literalToken, literal: kind, text: s[:n], end: n}
	}
	return symbol(s)
}

// quoted reads up to the quote that s starts with; a doubled one stands for itself.
func quoted(s string, tok token) token {
	quote := s[:1]
	for i := 1; ; i++ {
		n := strings.Index(s[i:], quote)
		if n < 0 {
			return token{kind: badToken, text: "the text has no closing " + quote, end: len(s)}
		}
		i += n + 1
		if !strings.HasPrefix(s[i:], quote) {
			tok.text, tok.end = strings.ReplaceAll(s[1:i-1], quote+quote, quote), i
			return tok
		}
	}
}

func word(s string) token {
	tok := token{kind: literalToken, text: strings.ToLower(s), end: len(s)}
	switch tok.text {
	case "true", "false":
		tok.literal = Boolean
	case "nan":
		tok.literal, tok.text = Float, "NaN"
	case "infinity":
		tok.literal, tok.text = Float, "Infinity"
	default:
		tok.kind = wordToken
	}
	return tok
}

func symbol(s string) token {
	if len(s) >= 2 {
		switch s[:2] {
		case "<=", ">=", "!=", "+=", "-=", "..":
			return token{kind: symbolToken, text: s[:2], end: 2}
		}
	}
	if s[0] == '-' && len(s) > 1 && isLetter(s[1]) {
		if tok := word(s[1 : 1+span(s[1:], isWordByte)]); tok.isLiteral(Float) {
			tok.text, tok.end = "-"+tok.text, tok.end+1
			return tok
		}
	}
	if strings.IndexByte("()[]{}<>=,;.:?*+-/%", s[0]) >= 0 {
		return token{kind: symbolToken, text: s[:1], end: 1}
	}
	r, n := utf8.DecodeRuneInString(s)
	return token{kind: badToken, text: fmt.Sprintf("no viable alternative at character %q", r), end: n}
}

// constant measures the unquoted constant that s starts with, if there is one.
func constant(s string) (LiteralKind, int) {
	const uuidShape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	if hasShape(s, uuidShape) {
		return UUID, len(uuidShape)
	}
	if len(s) >= 2 && s[0] == '0' && s[1]|0x20 == 'x' {
		return Hex, 2 + span(s[2:], isHex)
	}
	unsigned := strings.TrimPrefix(s, "-")
	kind, n := number(unsigned)
	if length := max(unitDuration(unsigned), isoDuration(unsigned)); length > n {
		kind, n = Duration, length
	}
	if n == 0 {
		return Null, 0
	}
	return kind, n + len(s) - len(unsigned)
}

func number(s string) (LiteralKind, int) {
	kind, n := Integer, span(s, isDigit)
	if n == 0 {
		return kind, 0
	}
	// In 1..2 the dots are a range, but in 1...2 the first belongs to the number.
	if dots := span(s[n:], func(c byte) bool { return c == '.' }); dots == 1 || dots == 3 {
		kind, n = Float, n+1+span(s[n+1:], isDigit)
	}
	if n+1 < len(s) && s[n]|0x20 == 'e' {
		i := n + 1
		if s[i] == '+' || s[i] == '-' {
			i++
		}
		if digits := span(s[i:], isDigit); digits > 0 {
			kind, n = Float, i+digits
		}
	}
	return kind, n
}

// unitDuration measures a duration such as 1h30m.
func unitDuration(s string) int {
	n := 0
	for {
		digits := span(s[n:], isDigit)
		if digits == 0 {
			return n
		}
		unit := durationUnit(s[n+digits:])
		if unit == 0 {
			return n
		}
		n += digits + unit
	}
}

func durationUnit(s string) int {
	for _, unit := range [...]string{"mo", "ms", "us", "µs", "ns", "y", "w", "d", "h", "m", "s"} {
		if len(s) >= len(unit) && strings.EqualFold(s[:len(unit)], unit) {
			return len(unit)
		}
	}
	return 0
}

// isoDuration measures an ISO 8601 duration: P1Y2DT3H, P4W or P0001-02-03T04:05:06.
func isoDuration(s string) int {
	const calendarShape = "P9999-99-99T99:99:99"
	if !strings.HasPrefix(s, "P") {
		return 0
	}
	if hasShape(s, calendarShape) {
		return len(calendarShape)
	}
	if weeks := designated(s[1:], "W"); weeks > 0 {
		return 1 + weeks
	}
	n := 1 + designated(s[1:], "YMD")
	if strings.HasPrefix(s[n:], "T") {
		if clock := designated(s[n+1:], "HMS"); clock > 0 {
			n += 1 + clock
		}
	}
	if n == 1 {
		return 0
	}
	return n
}

// designated measures numbers that are each followed by one of letters, in their order.
func designated(s, letters string) int {
	n := 0
	for i := range len(letters) {
		if end := n + span(s[n:], isDigit); end > n && end < len(s) && s[end] == letters[i] {
			n = end + 1
		}
	}
	return n
}

// hasShape reports whether s starts with shape, in which 9 is a digit and x a hexadecimal one.
func hasShape(s, shape string) bool {
	if len(s) < len(shape) {
		return false
	}
	for i := range len(shape) {
		matches := s[i] == shape[i]
		switch shape[i] {
		case '9':
			matches = isDigit(s[i])
		case 'x':
			matches = isHex(s[i])
		}
		if !matches {
			return false
		}
	}
	return true
}

func span(s string, in func(byte) bool) int {
	n := 0
	for n < len(s) && in(s[n]) {
		n++
	}
	return n
}
