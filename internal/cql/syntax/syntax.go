// Package syntax parses the CQL of Cassandra 5.0 into statements.
//
// It is a leaf: it knows no schema and checks only what the text alone decides.
// Names are folded to lower case unless they were quoted. A tree is never deeper
// than MaxDepth, so its users may recurse over it freely.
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

// Parse parses one statement, which semicolons may follow. Its error is an *Error.
func Parse(text string) (Statement, error) { panic("unwritten") }

// ParseType parses a type, such as frozen<list<int>>.
func ParseType(text string) (*Type, error) { panic("unwritten") }

// Split cuts a script into statements, without the semicolons between them.
// What follows the last semicolon is returned as rest, unless it is only space
// and comments: a shell reads on, and a file's reader takes it as a last statement.
func Split(script string) (statements []string, rest string) { panic("unwritten") }
