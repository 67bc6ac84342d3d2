package partiql

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

type tokenKind int

const (
	endToken     tokenKind = iota
	keywordToken           // its text is in lower case
	nameToken              // bare or in double quotes
	stringToken            // in single quotes
	ionToken               // in backticks
	numberToken
	symbolToken
)

type token struct {
	kind       tokenKind
	text       string // without its quotes
	start, end int    // offsets in the statement
}

// is reports whether the token is a keyword, given in lower case, or a symbol.
func (t token) is(text string) bool {
	return (t.kind == keywordToken || t.kind == symbolToken) && t.text == text
}

func (t token) isInfix() bool {
	return (t.kind == keywordToken || t.kind == symbolToken) && precedences[t.text] > 0
}

// position gives the token's line, column and length in characters, as AWS's errors do.
func (t token) position(statement string) string {
	before := statement[:t.start]
	line := before[strings.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("%d:%d:%d", strings.Count(before, "\n")+1, utf8.RuneCountInString(line)+1, utf8.RuneCountInString(statement[t.start:t.end]))
}

// symbols has each symbol before those that it begins with.
var symbols = strings.Fields("<< >> <= >= <> != || < > = + - * / % ( ) [ ] { } , . : ; ? @")

var quotes = map[byte]tokenKind{'"': nameToken, '\'': stringToken, '`': ionToken}

// lex returns a statement's tokens, the last of them an endToken, or false if some of it is no token.
func lex(text string) (tokens []token, ok bool) {
	tokens = make([]token, 0, 16)
	for rest := text; ; {
		if rest, ok = skipBlank(rest); !ok {
			return nil, false
		}
		start := len(text) - len(rest)
		if rest == "" {
			return append(tokens, token{start: start, end: start}), true
		}
		t, length := scan(rest)
		if length == 0 {
			return nil, false
		}
		t.start, t.end = start, start+length
		tokens = append(tokens, t)
		rest = rest[length:]
	}
}

// skipBlank passes over white space and comments. It returns false if a comment is not closed.
func skipBlank(s string) (rest string, ok bool) {
	for {
		s = strings.TrimLeft(s, " \t\r\n\f")
		switch {
		case strings.HasPrefix(s, "--"):
			_, s, _ = strings.Cut(s, "\n")
		case strings.HasPrefix(s, "/*"):
			if _, s, ok = strings.Cut(s[2:], "*/"); !ok {
				return "", false
			}
		default:
			return s, true
		}
	}
}

// scan returns the token that s begins with. Its length is zero if there is none.
func scan(s string) (t token, length int) {
	if kind, quoted := quotes[s[0]]; quoted {
		text, length := scanQuoted(s)
		return token{kind: kind, text: text}, length
	}
	if isDigit(s[0]) || s[0] == '.' && len(s) > 1 && isDigit(s[1]) {
		length = scanNumber(s)
		return token{kind: numberToken, text: s[:length]}, length
	}
	if length = span(s, 0, isWordByte); length > 0 {
		if word := strings.ToLower(s[:length]); keywords[word] {
			return token{kind: keywordToken, text: word}, length
		}
		return token{kind: nameToken, text: s[:length]}, length
	}
	for _, symbol := range symbols {
		if strings.HasPrefix(s, symbol) {
			return token{kind: symbolToken, text: symbol}, len(symbol)
		}
	}
	return t, 0
}

// scanQuoted reads text in quotes, within which the quote is written twice.
func scanQuoted(s string) (text string, length int) {
	quote, escaped := s[:1], s[:1]+s[:1]
	for i := 1; i < len(s); i++ {
		if strings.HasPrefix(s[i:], escaped) {
			i++
		} else if s[i] == quote[0] {
			return strings.ReplaceAll(s[1:i], escaped, quote), i + 1
		}
	}
	return "", 0
}

func scanNumber(s string) (length int) {
	length = span(s, 0, isDigit)
	if strings.HasPrefix(s[length:], "..") {
		return 0
	}
	if strings.HasPrefix(s[length:], ".") {
		length = span(s, length+1, isDigit)
	}
	if length < len(s) && s[length]|0x20 == 'e' {
		length++
		if length < len(s) && (s[length] == '+' || s[length] == '-') {
			length++
		}
		length = span(s, length, isDigit)
	}
	if _, ok := scaleOf(s[:length]); !ok {
		return 0
	}
	return length
}

// scaleOf returns a number's digits after the point, less its exponent. AWS reads
// no number whose scale or exponent needs more than 32 bits.
func scaleOf(number string) (scale int32, ok bool) {
	mantissa, power, scientific := strings.Cut(strings.ToLower(number), "e")
	_, fraction, _ := strings.Cut(mantissa, ".")
	if !scientific {
		power = "0"
	}
	exponent, err := strconv.ParseInt(power, 10, 32)
	wide := int64(len(fraction)) - exponent
	return int32(wide), err == nil && wide == int64(int32(wide))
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
