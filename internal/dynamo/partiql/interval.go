package partiql

import (
	"cmp"

	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

const (
	before = -1
	after  = 1
)

// An edge lies just before or after a value or, if it has none, before or after all values.
type edge struct {
	value item.Value
	side  int
}

func (e edge) compare(other edge) int {
	switch {
	case e.value.Exists() && other.value.Exists():
		return cmp.Or(item.Compare(e.value, other.value), e.side-other.side)
	case e.value.Exists():
		return -other.side
	case other.value.Exists():
		return e.side
	}
	return e.side - other.side
}

// edges returns those of the values that pass the test.
func (t Test) edges() (start, end edge) {
	start, end = edge{side: before}, edge{side: after}
	switch t.Operator {
	case expr.Equal, expr.Between:
		start.value = t.Values[0]
		end.value = t.Values[len(t.Values)-1]
	case expr.Less:
		end = edge{t.Values[0], before}
	case expr.LessOrEqual:
		end.value = t.Values[0]
	case expr.Greater:
		start = edge{t.Values[0], after}
	case expr.GreaterOrEqual:
		start.value = t.Values[0]
	case expr.BeginsWith:
		start.value = t.Values[0]
		if text, ok := item.PrefixEnd(start.value.Text); ok {
			end = edge{item.Value{Type: start.value.Type, Text: text}, before}
		}
	}
	return start, end
}

// EndsWith reports whether no value that passes the test comes after v, in one direction.
func (t Test) EndsWith(v item.Value, reverse bool) bool {
	start, end := t.edges()
	if reverse {
		return start.compare(edge{v, before}) == 0
	}
	return end.compare(edge{v, after}) == 0
}

// sideOf says whether v lies before or after the values that pass the test, or is zero if it passes.
func (t Test) sideOf(v item.Value) int {
	switch start, end := t.edges(); {
	case start.compare(edge{v, before}) > 0:
		return before
	case end.compare(edge{v, after}) < 0:
		return after
	}
	return 0
}

// narrow returns one test for two. It passes every value that passes both, and perhaps some more.
func (t Test) narrow(other Test) Test {
	start, end := t.edges()
	otherStart, otherEnd := other.edges()
	starts, ends := otherStart.compare(start), otherEnd.compare(end)
	switch {
	case starts >= 0 && ends <= 0:
		return other
	case starts > 0 && otherStart.compare(end) < 0:
		return Test{expr.Between, []item.Value{otherStart.value, end.value}}
	case ends < 0 && start.compare(otherEnd) < 0:
		return Test{expr.Between, []item.Value{start.value, otherEnd.value}}
	}
	return t
}
