// Package syntax parses the CQL of Cassandra 5.0 into statements.
//
// It is a leaf: it knows no schema and checks only what the text alone decides.
// Names are folded to lower case unless they were quoted. Nesting is capped at
// MaxDepth, so the users of a tree may recurse over it freely.
package syntax

import "fmt"

// MaxDepth is how deeply terms and types may nest.
const MaxDepth = 128

// An Error is a statement that cannot be parsed, or with Invalid, one that is well
// formed but refused: a feature that is out of scope, for example.
type Error struct {
	Line    int // from 1
	Column  int // from 0, in characters, as Cassandra counts
	Message string
	Invalid bool
}

func (e *Error) Error() string {
	if e.Invalid {
		return e.Message
	}
	return fmt.Sprintf("line %d:%d %s", e.Line, e.Column, e.Message)
}

// Split cuts a script into statements, without the semicolons between them.
// What follows the last semicolon is returned as rest, unless it is only space
// and comments: a shell reads on, and a file's reader takes it as a last statement.
func Split(script string) (statements []string, rest string) {
	start, inBatch := -1, false
	for tok := scan(script, 0); tok.kind != endToken; tok = scan(script, tok.end) {
		switch {
		case tok.is(";") && !inBatch:
			if start >= 0 {
				statements = append(statements, script[start:tok.start])
			}
			start = -1
		case start < 0:
			start, inBatch = tok.start, tok.is("begin")
		case tok.is("apply"):
			inBatch = false
		}
	}
	if start >= 0 {
		rest = script[start:]
	}
	return statements, rest
}
