package syntax

import (
	"iter"
	"strings"
)

// Statements yields each statement of a whole script, whose last semicolon is
// optional, after the number of the line that it starts on.
func Statements(script string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		statements, last := Split(script)
		if last != "" {
			statements = append(statements, last)
		}
		line, offset := 1, 0
		for _, text := range statements {
			// Comments between statements may quote the next one, so skip by token.
			tok := scan(script, offset)
			for tok.is(";") {
				tok = scan(script, tok.end)
			}
			line += strings.Count(script[offset:tok.start], "\n")
			if !yield(line, text) {
				return
			}
			line, offset = line+strings.Count(text, "\n"), tok.start+len(text)
		}
	}
}

// OneLine returns a statement with a space in place of each line break and comment.
func OneLine(statement string) string {
	var line strings.Builder
	end := 0
	for tok := scan(statement, 0); tok.kind != endToken; tok, end = scan(statement, tok.end), tok.end {
		if tok.start > end && end > 0 {
			line.WriteByte(' ')
		}
		line.WriteString(strings.ReplaceAll(statement[tok.start:tok.end], "\n", " "))
	}
	return line.String()
}
