package cloudformation

import (
	"slices"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// call evaluates an intrinsic function. The first few do not need all their arguments to be known.
func (t *Template) call(at tree.Position, function string, argument *tree.Node) *tree.Node {
	switch args := argument.Elements(); {
	case function == "Fn::If" && len(args) == 3:
		return t.choose(args[0], args[1], args[2])
	case function == "Fn::And" || function == "Fn::Or":
		return t.connect(at, args, function == "Fn::Or")
	case function == "Fn::Not" && len(args) == 1:
		return negate(t.truth(args[0]))
	case function == "Fn::Sub" && argument.IsScalar():
		return t.substitute(at, argument.Text, nil)
	case function == "Fn::Sub" && len(args) > 0 && args[0].IsScalar():
		return t.substitute(at, args[0].Text, args[len(args)-1])
	}
	argument = t.Resolve(argument)
	if unknown := firstUnknown(argument.OneOrMany()); unknown != nil {
		return unknown
	}
	switch args := argument.Elements(); {
	case function == "Ref" && argument.IsScalar():
		return t.ref(at, argument.Text)
	case function == "Fn::GetAtt" && argument != nil:
		return t.attribute(at, join(at, ".", argument.OneOrMany()).Text)
	case function == "Fn::ImportValue" && argument.IsScalar():
		return t.given.Require(at, argument.Text, "another stack exports "+argument.Text)
	case function == "Fn::Equals" && len(args) == 2:
		return boolean(at, equal(args[0], args[1]))
	case function == "Fn::Join" && len(args) == 2 && args[1].Is(tree.List):
		return t.dynamicReferences(join(at, args[0].AsText(), args[1].Elements()))
	case function == "Fn::Split" && len(args) == 2 && args[1].IsScalar():
		return t.split(at, args[0].AsText(), args[1].Text)
	case function == "Fn::Select" && len(args) == 2:
		return selectElement(at, args[0].AsText(), args[1].Elements())
	case function == "Fn::FindInMap" && len(args) >= 3:
		return t.findInMap(at, args)
	case function == "Fn::Length" && argument.Is(tree.List):
		return at.Scalar(tree.Number, strconv.Itoa(len(args)))
	}
	return at.Unknown("%s is not supported, or not with these arguments", function)
}

func firstUnknown(values []*tree.Node) *tree.Node {
	if i := slices.IndexFunc(values, func(n *tree.Node) bool { return n.Is(tree.Unknown) }); i >= 0 {
		return values[i]
	}
	return nil
}

func boolean(at tree.Position, value bool) *tree.Node {
	return at.Scalar(tree.Bool, strconv.FormatBool(value))
}

func negate(truth *tree.Node) *tree.Node {
	if truth.Is(tree.Unknown) {
		return truth
	}
	return boolean(truth.Position, truth.Text == "false")
}

// equal compares scalars by their text, since every parameter is a string.
func equal(a, b *tree.Node) bool {
	return a.Text == b.Text && slices.EqualFunc(a.Elements(), b.Elements(), equal)
}

func (t *Template) choose(condition, yes, no *tree.Node) *tree.Node {
	switch truth := t.Condition(condition); {
	case truth.Is(tree.Unknown):
		return truth
	case truth.Text == "true":
		return t.Resolve(yes)
	}
	return t.Resolve(no)
}

// connect is Or if one true operand decides it, and otherwise And.
func (t *Template) connect(at tree.Position, operands []*tree.Node, decisive bool) *tree.Node {
	result := boolean(at, !decisive)
	for _, operand := range operands {
		switch truth := t.truth(operand); {
		case truth.Is(tree.Unknown):
			result = truth
		case truth.Text == strconv.FormatBool(decisive):
			return truth
		}
	}
	return result
}

func (t *Template) attribute(at tree.Position, name string) *tree.Node {
	return t.given.Require(at, name, "only AWS knows the attribute "+name)
}

func (t *Template) substitute(at tree.Position, text string, variables *tree.Node) *tree.Node {
	return t.dynamicReferences(replace(at, text, "${", "}", func(name string) *tree.Node {
		if literal, ok := strings.CutPrefix(name, "!"); ok {
			return at.Scalar(tree.String, "${"+literal+"}")
		}
		name = strings.TrimSpace(name)
		if variable := variables.Get(name); variable != nil {
			return t.Resolve(variable)
		}
		if strings.Contains(name, ".") {
			return t.attribute(at, name)
		}
		return t.Resolve(at.Map().Set("Ref", at.Scalar(tree.String, name)))
	}))
}

// replace puts a value in place of each name that stands between two marks.
func replace(at tree.Position, text, opening, closing string, value func(name string) *tree.Node) *tree.Node {
	var parts []*tree.Node
	for {
		before, rest, _ := strings.Cut(text, opening)
		name, after, closed := strings.Cut(rest, closing)
		if !closed {
			return join(at, "", append(parts, at.Scalar(tree.String, text)))
		}
		parts = append(parts, at.Scalar(tree.String, before), value(name))
		text = after
	}
}

func join(at tree.Position, separator string, parts []*tree.Node) *tree.Node {
	texts := make([]string, len(parts))
	size := 0
	for i, part := range parts {
		texts[i] = part.AsText()
		size += len(texts[i]) + len(separator)
		switch {
		case part.Is(tree.Unknown):
			return part
		case part.Is(tree.List) || part.Is(tree.Map):
			return at.Unknown("%s cannot be part of a string", part.Kind)
		case size > tree.MaxText:
			return at.Unknown("the string would be longer than %d bytes", tree.MaxText)
		}
	}
	return at.Scalar(tree.String, strings.Join(texts, separator))
}

func (t *Template) split(at tree.Position, separator, text string) *tree.Node {
	var parts []*tree.Node
	for part := range strings.SplitSeq(text, separator) {
		parts = append(parts, at.Scalar(tree.String, part))
	}
	t.steps += len(parts)
	return at.List(parts...)
}

func selectElement(at tree.Position, index string, elements []*tree.Node) *tree.Node {
	i, err := strconv.Atoi(index)
	if err != nil || i < 0 || i >= len(elements) {
		return at.Unknown("Fn::Select has no element %q in a list of %d", index, len(elements))
	}
	return elements[i]
}

func (t *Template) findInMap(at tree.Position, args []*tree.Node) *tree.Node {
	path := []string{args[0].AsText(), args[1].AsText(), args[2].AsText()}
	if value := t.root.Get("Mappings").Get(path...); value != nil {
		return t.Resolve(value)
	}
	if fallback := args[len(args)-1].Get("DefaultValue"); fallback != nil {
		return fallback
	}
	name := strings.Join(path, ".")
	return t.given.Require(at, name, "the template's Mappings have no "+name)
}
