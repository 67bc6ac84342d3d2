package cloudformation

import (
	"strings"
	"unicode"

	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

// Resources returns the template's by logical id, with each Fn::ForEach expanded. Their functions are not yet evaluated.
func (t *Template) Resources() *tree.Node {
	resources := t.root.Get("Resources")
	if !resources.Is(tree.Map) {
		return resources
	}
	return t.expandLoops(resources.Map(), resources)
}

func (t *Template) expandLoops(expanded, resources *tree.Node) *tree.Node {
	for id, resource := range resources.Members() {
		loop := resource.Elements()
		if !strings.HasPrefix(id, "Fn::ForEach::") || len(loop) != 3 {
			expanded.Set(id, resource)
			continue
		}
		collection := t.Resolve(loop[1])
		if collection.Is(tree.Unknown) {
			expanded.Set(id, collection)
		}
		for _, value := range collection.Elements() {
			body := t.bind(loop[2], loop[0].AsText(), value)
			if t.steps > tree.MaxExpanded {
				return tooLarge(resource.Position)
			}
			t.expandLoops(expanded, body)
		}
	}
	if t.steps > tree.MaxExpanded {
		return tooLarge(resources.Position)
	}
	return expanded
}

// bind puts a value wherever a loop's body has its identifier.
func (t *Template) bind(n *tree.Node, identifier string, value *tree.Node) *tree.Node {
	t.steps += n.Cost()
	switch {
	case t.steps > tree.MaxExpanded:
		return n
	case n.Is(tree.String):
		return n.Scalar(tree.String, t.interpolate(n.Text, identifier, value.AsText()))
	case n.Len() == 1 && n.Get("Ref").AsText() == identifier:
		return value
	case n.Is(tree.Map):
		bound := n.Map()
		for name, member := range n.Members() {
			bound.Set(t.interpolate(name, identifier, value.AsText()), t.bind(member, identifier, value))
		}
		return bound
	}
	return n.Transform(func(element *tree.Node) *tree.Node { return t.bind(element, identifier, value) })
}

// interpolate replaces ${identifier}, and &{identifier} with only the letters and digits of the value.
func (t *Template) interpolate(text, identifier, value string) string {
	uses := strings.Count(text, "{"+identifier+"}")
	t.steps += uses * len(value)
	if uses == 0 || t.steps > tree.MaxExpanded {
		return text
	}
	alphanumeric := strings.Join(strings.FieldsFunc(value, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), "")
	return strings.NewReplacer("${"+identifier+"}", value, "&{"+identifier+"}", alphanumeric).Replace(text)
}
