// Package expr parses and evaluates DynamoDB's expressions: conditions, updates
// and projections. The older request parameters and PartiQL are translated into
// the same trees, so that each rule of evaluation exists once.
package expr

import (
	"slices"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// A Step leads into a map by Name or, if Name is empty, into a list by Index.
type Step struct {
	Name  string
	Index int
}

// A Path leads from an item to one of its values. Its first step has a name.
type Path []Step

// Attribute returns the path of a top-level attribute.
func Attribute(name string) Path { return Path{{Name: name}} }

// Eval returns the value at the path, which may be missing.
func (p Path) Eval(it item.Item) (item.Value, error) { return p.Get(it), nil }

// Get returns the value at the path, which may be missing.
func (p Path) Get(it item.Item) item.Value {
	v := item.Value{Type: item.Map, Map: it}
	for _, step := range p {
		v = step.into(v)
	}
	return v
}

func (s Step) into(v item.Value) item.Value {
	switch {
	case s.Name != "":
		return v.Map.Get(s.Name)
	case v.Type == item.List && s.Index < len(v.List):
		return v.List[s.Index]
	}
	return item.Value{}
}

func (s Step) compare(other Step) int {
	if c := strings.Compare(s.Name, other.Name); c != 0 {
		return c
	}
	return s.Index - other.Index
}

func comparePaths(a, b Path) int { return slices.CompareFunc(a, b, Step.compare) }

// String describes the path as AWS's error messages do.
func (p Path) String() string {
	steps := make([]string, len(p))
	for i, step := range p {
		steps[i] = step.Name
		if step.Name == "" {
			steps[i] = "[" + strconv.Itoa(step.Index) + "]"
		}
	}
	return "[" + strings.Join(steps, ", ") + "]"
}

var errInvalidPath = fault.Invalid("The document path provided in the update expression is invalid for update")

// put returns a copy of container with v at the path, or with the path removed
// if v is missing. An index past a list's end appends.
func (p Path) put(container, v item.Value) (item.Value, error) {
	step := p[0]
	if (step.Name != "" && container.Type != item.Map) || (step.Name == "" && container.Type != item.List) {
		return container, errInvalidPath
	}
	if len(p) > 1 {
		var err error
		if v, err = p[1:].put(step.into(container), v); err != nil {
			return container, err
		}
	}
	if step.Name != "" {
		container.Map = container.Map.With(step.Name, v)
		return container, nil
	}
	var replacement []item.Value
	if v.Exists() {
		replacement = []item.Value{v}
	}
	list := container.List
	container.List = slices.Concat(list[:min(step.Index, len(list))], replacement, list[min(step.Index+1, len(list)):])
	return container, nil
}

// A Projection is sorted paths, none of which leads into another.
type Projection []Path

// NewProjection sorts the paths, and refuses those that overlap or conflict.
func NewProjection(paths []Path) (Projection, error) {
	order := make([]int, len(paths))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return comparePaths(paths[i], paths[j]) })
	sorted := make(Projection, len(paths))
	for n, i := range order {
		sorted[n] = paths[i]
		if n == 0 {
			continue
		}
		if clash := clashOf(sorted[n-1], sorted[n]); clash != "" {
			return nil, fault.Invalid("Two document paths %s with each other; must remove or rewrite one of these paths; path one: %v, path two: %v",
				clash, paths[min(i, order[n-1])], paths[max(i, order[n-1])])
		}
	}
	return sorted, nil
}

func clashOf(a, b Path) string {
	for i := range min(len(a), len(b)) {
		if (a[i].Name == "") != (b[i].Name == "") {
			return "conflict"
		}
		if a[i] != b[i] {
			return ""
		}
	}
	return "overlap"
}

// Reads reports whether any path leads into an attribute.
func (p Projection) Reads(name string) bool {
	return slices.ContainsFunc(p, func(path Path) bool { return path[0].Name == name })
}

// Apply returns the parts of an item that the paths lead to, in their nesting.
func (p Projection) Apply(it item.Item) item.Item {
	if projected := p.project(item.Value{Type: item.Map, Map: it}, 0); projected.Exists() {
		return projected.Map
	}
	return item.Item{}
}

// project handles paths that agree on their first depth steps, which led to v.
func (p Projection) project(v item.Value, depth int) (projected item.Value) {
	if !v.Exists() || len(p) == 1 && len(p[0]) == depth {
		return v
	}
	for len(p) > 0 {
		step, n := p[0][depth], 1
		for n < len(p) && p[n][depth] == step {
			n++
		}
		switch part := p[:n].project(step.into(v), depth+1); {
		case !part.Exists():
		case step.Name != "":
			projected.Type, projected.Map = item.Map, append(projected.Map, item.Attribute{Name: step.Name, Value: part})
		default:
			projected.Type, projected.List = item.List, append(projected.List, part)
		}
		p = p[n:]
	}
	return projected
}
