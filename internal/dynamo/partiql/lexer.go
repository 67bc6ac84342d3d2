package partiql

import (
	"strings"
	"unicode/utf8"
)

type tokenKind int

const (
	endToken    tokenKind = iota
	wordToken             // a keyword or a bare name
	nameToken             // in double quotes
	stringToken           // in single quotes
	numberToken
	symbolToken
	unclosedToken
)

type token struct {
	kind   tokenKind
	text   string // without its quotes
	offset int
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$'
}

func span(s string, i int, in func(byte) bool) int {
	for i < len(s) && in(s[i]) {
		i++
	}
	return i
}

// lex returns a statement's tokens, the last of them an endToken.
func lex(text string) (tokens []token) {
	for rest := text; ; {
		rest = strings.TrimLeft(rest, " \t\r\n")
		t := token{offset: len(text) - len(rest)}
		switch {
		case rest == "":
			return append(tokens, t)
		case strings.HasPrefix(rest, "--"):
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		case strings.HasPrefix(rest, "/*") && strings.Contains(rest[2:], "*/"):
			_, rest, _ = strings.Cut(rest[2:], "*/")
			continue
		case rest[0] == '"' || rest[0] == '\'':
			t.kind, t.text, rest = lexQuoted(rest)
		default:
			var n int
			t.kind, n = measure(rest)
			t.text, rest = rest[:n], rest[n:]
		}
		tokens = append(tokens, t)
	}
}

// lexQuoted reads a string or name, in which its quote is written twice.
func lexQuoted(s string) (kind tokenKind, text, rest string) {
	if kind = stringToken; s[0] == '"' {
		kind = nameToken
	}
	quote := s[:1]
	for i := 1; i < len(s); i++ {
		if strings.HasPrefix(s[i:], quote+quote) {
			i++
		} else if s[i] == quote[0] {
			return kind, strings.ReplaceAll(s[1:i], quote+quote, quote), s[i+1:]
		}
	}
	return unclosedToken, s, ""
}

func measure(s string) (kind tokenKind, length int) {
	if isDigit(s[0]) {
		n := span(s, 0, func(c byte) bool { return isDigit(c) || c == '.' })
		if n < len(s) && s[n]|0x20 == 'e' {
			n = span(s, span(s, n+1, func(c byte) bool { return c == '+' || c == '-' }), isDigit)
		}
		return numberToken, n
	}
	if n := span(s, 0, isWordByte); n > 0 {
		return wordToken, n
	}
	for _, symbol := range []string{"<<", ">>", "<=", ">=", "<>", "!="} {
		if strings.HasPrefix(s, symbol) {
			return symbolToken, len(symbol)
		}
	}
	_, n := utf8.DecodeRuneInString(s)
	return symbolToken, n
}
