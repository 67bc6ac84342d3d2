// Package serverless resolves the variables of a serverless.yml as the Serverless Framework
// does, but without AWS and without running code. What would need either is an unknown value.
package serverless

import (
	"cmp"
	"strings"

	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// A Service is a configuration whose variables are resolved when they are asked for.
type Service struct {
	root  *tree.Node
	given *tree.Parameters
	load  func(name string) (*tree.Node, error)
	// expanded has the strings whose variables have been replaced, and files those that have been loaded.
	expanded map[*tree.Node]*tree.Node
	files    map[string]*tree.Node
	// unreadable has the unknown values that are in a file which cannot be read. The framework would not take their fallback.
	unreadable map[*tree.Node]bool
	// dotenv has the variables of the .env file.
	dotenv       map[string]string
	depth, steps int
}

// New returns the service that a configuration describes. Load reads a file by the name that a variable has for it.
func New(root *tree.Node, given *tree.Parameters, load func(name string) (*tree.Node, error)) *Service {
	return &Service{
		root: root, given: given, load: load,
		expanded: map[*tree.Node]*tree.Node{}, files: map[string]*tree.Node{}, unreadable: map[*tree.Node]bool{},
	}
}

// Get returns a part of the configuration, with all its variables resolved.
func (s *Service) Get(path ...string) *tree.Node { return s.Resolve(s.walk(s.root, path)) }

// Resolve returns a value with all its variables resolved.
func (s *Service) Resolve(n *tree.Node) *tree.Node {
	if n == nil {
		return nil
	}
	return s.bounded(n.Position, func() *tree.Node { return s.expand(n).Transform(s.Resolve) })
}

// bounded takes a step of the resolution, unless there have been too many.
func (s *Service) bounded(at tree.Position, step func() *tree.Node) *tree.Node {
	s.depth++
	defer func() { s.depth-- }()
	switch {
	case s.depth > tree.MaxDepth:
		s.steps += tree.MaxExpanded / 100 // a value that contains itself twice must not be followed down every path
		return at.Unknown("it contains itself, or variables more than %d deep", tree.MaxDepth)
	case s.steps > tree.MaxExpanded:
		return at.Unknown("a variable contains itself, or they expand to more than %d values", tree.MaxExpanded)
	}
	value := step()
	s.steps += value.Cost()
	return value
}

// walk follows a path, and expands only what lies on it: a value may refer to its neighbour.
func (s *Service) walk(n *tree.Node, path []string) *tree.Node {
	for _, name := range path {
		n = member(s.expand(n), name)
	}
	return s.expand(n)
}

// expand replaces the variables of a string. If it is one variable, the result may be of any kind.
func (s *Service) expand(n *tree.Node) *tree.Node {
	if !n.Is(tree.String) || !strings.Contains(n.Text, "${") {
		return n
	}
	if value, ok := s.expanded[n]; ok {
		return value
	}
	s.expanded[n] = n.Unknown("%s refers to itself", n.Text)
	value := s.interpolate(n.Position, n.Text)
	s.expanded[n] = value
	if value.Is(tree.String) {
		s.expanded[value] = value // any ${ that is left is CloudFormation's
	}
	return value
}

func (s *Service) interpolate(at tree.Position, text string) *tree.Node {
	if len(text) > tree.MaxText {
		return at.Unknown("a string with variables is longer than %d bytes", tree.MaxText)
	}
	var done strings.Builder
	for whole := text; ; {
		start, end := findVariable(text)
		if start < 0 {
			return at.Scalar(tree.String, done.String()+text)
		}
		value := s.bounded(at, func() *tree.Node { return s.variable(at, text[start+len("${"):end-len("}")]) })
		switch {
		case end-start == len(whole), value.Is(tree.Unknown):
			return value
		case !value.IsScalar():
			return at.Unknown("%s is %s, which cannot be part of a string", text[start:end], value.Kind)
		case done.Len()+len(value.Text) > tree.MaxText:
			return at.Unknown("the string would be longer than %d bytes", tree.MaxText)
		}
		done.WriteString(text[:start])
		done.WriteString(value.Text)
		text = text[end:]
	}
}

// variable returns the first of its alternatives that has a value.
func (s *Service) variable(at tree.Position, body string) *tree.Node {
	var unknown *tree.Node
	alternatives := splitAlternatives(body)
	for _, alternative := range alternatives {
		value := s.alternative(at, alternative)
		switch {
		case s.unreadable[value]:
			return value
		case value.Is(tree.Unknown):
			unknown = cmp.Or(unknown, value)
		case !value.Missing(), alternative == "null":
			return value
		}
	}
	// Whoever deploys such a service gives these options each time. Here they have the framework's defaults.
	for _, alternative := range alternatives {
		if option, ok := strings.CutPrefix(alternative, "opt:"); ok && optionDefaults[option] != "" {
			return s.option(at, option)
		}
	}
	if unknown != nil {
		return unknown
	}
	return at.Unknown("${%s} has no value", body)
}

func (s *Service) alternative(at tree.Position, text string) *tree.Node {
	if len(text) >= 2 && isQuote(text[0]) && text[len(text)-1] == text[0] {
		return s.interpolate(at, text[1:len(text)-1])
	}
	if literal := parseLiteral(at, text); literal != nil {
		return literal
	}
	address := s.interpolate(at, text)
	if strings.HasPrefix(text, "${") || address.Is(tree.Unknown) {
		return address
	}
	return s.source(at, address.Text)
}
