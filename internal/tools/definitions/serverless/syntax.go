package serverless

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// variableStart tells ${source:address} and ${source(argument)} from CloudFormation's ${Name} and ${AWS::Region}.
var variableStart = regexp.MustCompile(`\$\{\s*[a-z][a-zA-Z0-9.-]*(\(|:[^:])`)

// HasVariables reports whether a string anywhere in a value refers to the configuration of a service.
func HasVariables(n *tree.Node) bool {
	return n.Find(func(part *tree.Node) bool { return ownSources.MatchString(part.Text) }) != nil
}

var ownSources = regexp.MustCompile(`\$\{(self:|opt:|sls:|env:|param:|file\()`)

// findVariable returns the bounds of the first variable with its braces, or -1.
func findVariable(text string) (start, end int) {
	match := variableStart.FindStringIndex(text)
	if match == nil {
		return -1, -1
	}
	start = match[0]
	body := start + len("${")
	length := indexOutside(text[body:], '}')
	if length < 0 {
		return -1, -1
	}
	return start, body + length + 1
}

// indexOutside finds a character that is in neither quotes nor brackets.
func indexOutside(text string, wanted byte) int {
	depth := 0
	var quote byte
	for i := range len(text) {
		switch c := text[i]; {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == wanted && depth == 0:
			return i
		case isQuote(c):
			quote = c
		case c == '{' || c == '(':
			depth++
		case c == '}' || c == ')':
			depth--
		}
	}
	return -1
}

func isQuote(c byte) bool { return c == '"' || c == '\'' }

func splitAlternatives(body string) (alternatives []string) {
	for {
		comma := indexOutside(body, ',')
		if comma < 0 {
			return append(alternatives, strings.TrimSpace(body))
		}
		alternatives = append(alternatives, strings.TrimSpace(body[:comma]))
		body = body[comma+1:]
	}
}

// parseLiteral returns nil for anything but a number, a boolean or null.
func parseLiteral(at tree.Position, text string) *tree.Node {
	switch _, err := strconv.ParseFloat(text, 64); {
	case err == nil:
		return at.Scalar(tree.Number, text)
	case text == "true" || text == "false":
		return at.Scalar(tree.Bool, text)
	case text == "null":
		return at.Scalar(tree.Null, "")
	}
	return nil
}

// member takes a number for the index of a list.
func member(n *tree.Node, name string) *tree.Node {
	if i, err := strconv.Atoi(name); err == nil && 0 <= i && i < len(n.Elements()) {
		return n.Elements()[i]
	}
	return n.Get(name)
}

func splitPath(address string) []string {
	return strings.FieldsFunc(address, func(r rune) bool { return r == '.' })
}
