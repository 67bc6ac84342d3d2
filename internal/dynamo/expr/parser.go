package expr

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// maxExpressionSize is AWS's limit. It also bounds the parser's recursion.
const maxExpressionSize = 4096

//go:embed reserved.txt
var reservedText string

// reservedWords are those that AWS publishes, sorted and in upper case.
var reservedWords = sync.OnceValue(func() []string { return strings.Fields(reservedText) })

// A parser descends over one expression. A syntax error ends the input and
// outranks a wrong meaning, so parsing goes on past the latter.
type parser struct {
	*Placeholders
	text       string
	previous   int // where the token before this one starts
	start, end int // the current token
	operators  int
	syntax     string
	meaning    string
}

// parse runs a rule over the whole of a parameter's text, if the request has it.
func parse[T any](p *Placeholders, parameter string, text *string, rule func(*parser) T) (result T, err error) {
	if text == nil {
		return result, nil
	}
	ps := parser{Placeholders: p, text: *text}
	switch {
	case len(*text) > maxExpressionSize && parameter == updateParameter:
		ps.refuse("Expression size has exceeded the maximum allowed size;")
	case len(*text) > maxExpressionSize:
		ps.refuse("Expression size has exceeded the maximum allowed size; expression size: %d", len(*text))
	case strings.TrimSpace(*text) == "":
		ps.refuse("The expression can not be empty;")
	default:
		ps.advance()
		result = rule(&ps)
		ps.expect("")
	}
	ps.refuseFor(CheckOperatorCount(ps.operators))
	if ps.syntax != "" {
		ps.meaning = ps.syntax
	}
	if ps.meaning != "" {
		err = fault.Invalid("Invalid %s: %s", parameter, ps.meaning)
	}
	return result, err
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func wordEnd(s string, i int) int {
	for i < len(s) && (isLetter(s[i]) || '0' <= s[i] && s[i] <= '9' || s[i] == '_') {
		i++
	}
	return i
}

// scan returns the token that follows an offset. It is empty at the end.
func (p *parser) scan(from int) (start, end int) {
	rest := strings.TrimLeft(p.text[from:], " \t\r\n")
	start = len(p.text) - len(rest)
	switch {
	case rest == "":
		return start, start
	case rest[0] == '#' || rest[0] == ':':
		return start, wordEnd(p.text, start+1)
	case rest[0] == '_': // no word begins so
		return start, start + 1
	case strings.HasPrefix(rest, "<>"), strings.HasPrefix(rest, "<="), strings.HasPrefix(rest, ">="):
		return start, start + 2
	}
	_, size := utf8.DecodeRuneInString(rest)
	return start, max(wordEnd(p.text, start), start+size)
}

func (p *parser) token() string { return p.text[p.start:p.end] }

func (p *parser) peek() string {
	start, end := p.scan(p.end)
	return p.text[start:end]
}

func (p *parser) advance() (token string) {
	token, p.previous = p.token(), p.start
	p.start, p.end = p.scan(p.end)
	return token
}

func (p *parser) accept(token string) bool {
	if !strings.EqualFold(p.token(), token) {
		return false
	}
	p.advance()
	return true
}

func (p *parser) expect(token string) {
	if !p.accept(token) {
		p.unexpected()
	}
}

func (p *parser) unexpected() {
	if p.syntax == "" {
		token := p.token()
		if token == "" {
			token = "<EOF>"
		}
		_, end := p.scan(p.end)
		p.syntax = fmt.Sprintf(`Syntax error; token: "%s", near: "%s"`, token, strings.TrimSpace(p.text[p.previous:end]))
	}
	p.start, p.end = len(p.text), len(p.text)
}

func (p *parser) refuse(format string, args ...any) {
	if p.meaning == "" {
		p.meaning = fmt.Sprintf(format, args...)
	}
}

// refuseFor refuses with the message of an error, unless that is nil.
func (p *parser) refuseFor(err error) {
	if err != nil {
		p.refuse("%v", err)
	}
}

// list parses one or more members with commas between them.
func list[T any](p *parser, member func() T) []T {
	members := []T{member()}
	for p.accept(",") {
		members = append(members, member())
	}
	return members
}

func (p *parser) path() Path {
	path := Attribute(p.name())
	for {
		switch {
		case p.accept("."):
			path = append(path, Step{Name: p.name()})
		case p.accept("["):
			path = append(path, Step{Index: p.index()})
			p.expect("]")
		default:
			if len(path) > item.MaxDepth {
				p.refuse("The document path has too many nesting levels; nesting levels: %d", len(path))
			}
			return path
		}
	}
}

func (p *parser) index() int {
	token := p.token()
	if token == "" || strings.Trim(token, "0123456789") != "" {
		p.unexpected()
	}
	index, err := strconv.ParseInt(p.advance(), 10, 32)
	if err != nil {
		p.refuse("List index is not within the allowable range; index: [%s]", token)
	}
	return int(index)
}

var keywords = []string{"AND", "OR", "NOT", "BETWEEN", "IN", "SET", "ADD", "DELETE"}

func (p *parser) name() string {
	token := p.token()
	if len(token) > 1 && token[0] == '#' {
		name, ok := p.ExpressionAttributeNames[token]
		if !ok {
			p.refuse("An expression attribute name used in the document path is not defined; attribute name: %s", token)
		}
		p.use(p.advance())
		return name
	}
	upper := strings.ToUpper(token)
	if token == "" || !isLetter(token[0]) || slices.Contains(keywords, upper) {
		p.unexpected()
	}
	if _, reserved := slices.BinarySearch(reservedWords(), upper); reserved {
		p.refuse("Attribute name is a reserved keyword; reserved keyword: %s", token)
	}
	return p.advance()
}

func (p *parser) atLiteral() bool { return len(p.token()) > 1 && p.token()[0] == ':' }

func (p *parser) literal() Literal {
	if !p.atLiteral() {
		p.unexpected()
	}
	key := p.advance()
	v, err := p.ExpressionAttributeValues[key].Check()
	if err != nil { // those that the request has were checked before any parsing
		p.refuse("An expression attribute value used in expression is not defined; attribute value: %s", key)
	}
	p.use(key)
	return Literal(v)
}

func (p *parser) atCall() bool { return p.token() != "" && isLetter(p.token()[0]) && p.peek() == "(" }

var arities = map[string]int{
	string(Exists): 1, string(NotExists): 1, string(HasType): 2, string(BeginsWith): 2, string(Contains): 2,
	"size": 1, string(IfNotExists): 2, string(ListAppend): 2,
}

// call parses a function's name and arguments. There are always two or more, so
// that checking can go on after a wrong count.
func (p *parser) call(argument func() Operand) (name string, arguments []Operand) {
	name = p.advance()
	p.operators++
	p.expect("(")
	arguments = list(p, argument)
	p.expect(")")
	switch arity, known := arities[name]; {
	case !known:
		p.refuse("Invalid function name; function: %s", name)
	case len(arguments) != arity:
		p.refuse("Incorrect number of operands for operator or function; operator or function: %s, number of operands: %d", name, len(arguments))
	}
	return name, append(arguments, Literal{})
}

func (p *parser) requirePath(function string, operand Operand) {
	if _, ok := operand.(Path); !ok {
		p.refuse("Operator or function requires a document path; operator or function: %s", function)
	}
}

// staticType returns an operand's type where it is known without an item.
func staticType(operand Operand) item.Type {
	switch o := operand.(type) {
	case Literal:
		return o.Type
	case Size:
		return item.Number
	}
	return ""
}

func (p *parser) requireType(function string, operands []Operand, allowed ...item.Type) {
	for _, operand := range operands {
		if t := staticType(operand); t != "" {
			p.refuseFor(CheckOperandType(function, t, allowed...))
		}
	}
}

// ParseProjection parses a ProjectionExpression. Nil text gives a nil result.
func (p *Placeholders) ParseProjection(text *string) (Projection, error) {
	return parse(p, "ProjectionExpression", text, func(p *parser) Projection {
		projection, err := NewProjection(list(p, p.path))
		if err != nil {
			p.refuse("%v", err)
		}
		return projection
	})
}
