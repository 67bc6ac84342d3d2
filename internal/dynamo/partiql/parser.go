package partiql

import (
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// A nodeKind is spelt as AWS's errors spell it.
type nodeKind string

const (
	nameNode      nodeKind = "Id"
	stepNode      nodeKind = "Path" // its args are a value and a subscript, which is a string after a dot
	literalNode   nodeKind = "Lit"
	parameterNode nodeKind = "Parameter"
	listNode      nodeKind = "List"
	bagNode       nodeKind = "Bag"
	tupleNode     nodeKind = "Struct" // its args are names and values in turn
	typeTestNode  nodeKind = "IsType"
	callNode      nodeKind = "Call"
	operatorNode  nodeKind = "Operator"
	statementNode nodeKind = "Statement"
)

// A node is an expression as it was written. In PartiQL's grammar a statement is one too.
type node struct {
	kind    nodeKind
	token   token  // of a name or literal, and what an error points at
	op      string // an operator or function in lower case, or one of the values of typeNames
	args    []*node
	minuses int      // before a number
	index   int      // of a parameter
	clauses *clauses // of a statement
}

func (n *node) isOperator(op string) bool { return n.kind == operatorNode && n.op == op }
func (n *node) isNumber() bool            { return n.kind == literalNode && n.token.kind == numberToken }
func (n *node) isString() bool            { return n.kind == literalNode && n.token.kind == stringToken }
func (n *node) isPath() bool              { return n.kind == nameNode || n.kind == stepNode }

// A parser descends over one statement. Its first error ends the input.
type parser struct {
	tokens     []token
	parameters int // how many it has met
	err        error
}

func malformed(reason string) error {
	return fault.Invalid("Statement wasn't well formed, can't be processed: %s", reason)
}

// parse returns a statement's tree, and how many parameters it has.
func parse(text string) (root *node, parameters int, err error) {
	tokens, ok := lex(text)
	if !ok {
		return nil, 0, malformed("")
	}
	p := parser{tokens: tokens}
	root = p.expression()
	p.accept(";")
	if !p.atEnd() {
		p.fail("Unexpected token after expression")
	}
	return root, p.parameters, p.err
}

func (p *parser) fail(reason string) {
	if p.err == nil {
		p.err = malformed(reason)
	}
	p.tokens = p.tokens[len(p.tokens)-1:]
}

func (p *parser) peek() token { return p.tokens[0] }
func (p *parser) atEnd() bool { return p.peek().kind == endToken }

// at reports whether these keywords or symbols come next.
func (p *parser) at(texts ...string) bool {
	for i, text := range texts {
		if !p.tokens[i].is(text) {
			return false
		}
	}
	return true
}

func (p *parser) advance() token {
	t := p.peek()
	if t.kind != endToken {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *parser) accept(texts ...string) bool {
	if !p.at(texts...) {
		return false
	}
	p.tokens = p.tokens[len(texts):]
	return true
}

var symbolNames = map[string]string{
	")": "RIGHT_PAREN", "]": "RIGHT_BRACKET", "}": "RIGHT_CURLY", ">>": "RIGHT_DOUBLE_ANGLE_BRACKET", ":": "COLON",
}

func (p *parser) expect(text string) {
	switch name, named := symbolNames[text]; {
	case p.accept(text):
	case named:
		p.fail("Expected " + name)
	case keywords[text]:
		p.fail("Expected " + strings.ToUpper(text) + " keyword")
	default:
		p.fail("Expected " + text)
	}
}

// each parses one or more members with commas between them.
func (p *parser) each(member func()) {
	member()
	for p.accept(",") {
		member()
	}
}
