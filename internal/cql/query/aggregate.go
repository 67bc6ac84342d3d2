package query

import (
	"bytes"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/function"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/term"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// An aggregate folds its argument over a group's rows, skipping nulls.
type aggregate struct {
	argument term.Term // nil for count(*)
	start    func(*schema.Type) function.Accumulator
	result   *inputTerm
}

func isAggregate(name syntax.Name) bool {
	switch name.Name {
	case "count", "count_rows", "countrows", "min", "max", "sum", "avg":
		return name.Keyspace == "" || name.Keyspace == "system"
	}
	return false
}

func (s *selection) aggregate(call *syntax.Call) (term.Term, error) {
	if s.inAggregate {
		return nil, cqlerr.Invalid("aggregate functions cannot be used as arguments of aggregate functions")
	}
	name, arity := call.Name.Name, 1
	if name == "count_rows" || name == "countrows" {
		arity = 0
	}
	if len(call.Args) != arity {
		return nil, cqlerr.Invalid("Invalid number of arguments in call to function system.%s: %d required but %d provided",
			name, arity, len(call.Args))
	}
	a, t := aggregate{start: func(*schema.Type) function.Accumulator { return new(counter) }}, schema.Bigint
	if arity == 1 {
		var err error
		s.inAggregate = true
		a.argument, err = s.compile(call.Args[0])
		s.inAggregate = false
		if err != nil {
			return nil, err
		}
	}
	if start := folds[name]; start != nil {
		a.start = start
		t = a.argument.Type()
		if start(t) == nil {
			return nil, cqlerr.Invalid("Invalid call to function %s, none of its type signatures match: it takes a number, not %s", name, t)
		}
	}
	a.result = s.addInput(input{}, t)
	s.aggregates = append(s.aggregates, a)
	return a.result, nil
}

// folds are the aggregates whose result has their argument's type.
var folds = map[string]func(*schema.Type) function.Accumulator{
	"sum": function.Sum,
	"avg": function.Avg,
	"min": func(t *schema.Type) function.Accumulator { return &extreme{typ: t, sign: -1} },
	"max": func(t *schema.Type) function.Accumulator { return &extreme{typ: t, sign: +1} },
}

type counter int64

func (c *counter) Add([]byte)              { *c++ }
func (c *counter) Result() ([]byte, error) { return value.Bigint(int64(*c)), nil }
func (c *counter) Reset()                  { *c = 0 }

// extreme keeps the least value, or with a positive sign the greatest.
type extreme struct {
	typ  *schema.Type
	sign int
	best []byte
}

func (e *extreme) Add(v []byte) {
	if e.best == nil || e.sign*schema.Compare(e.typ, v, e.best) > 0 {
		e.best = bytes.Clone(v)
	}
}

func (e *extreme) Result() ([]byte, error) { return e.best, nil }
func (e *extreme) Reset()                  { e.best = nil }
