// Package function holds CQL's built-in scalar functions, casts and operators,
// and picks the overload that a call means.
//
// Functions work on valid values in their protocol encoding. They never change
// their arguments, though a result may share an argument's memory.
package function

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// Keyspace is where the built-in functions live.
const Keyspace = "system"

// maxResultBytes stops nested calls, each of which may double a value, from filling memory.
const maxResultBytes = 32 << 20

// Function is one overload.
type Function struct {
	Name   string
	Params []*schema.Type
	Result *schema.Type

	// A function has one of these: compute depends on its arguments alone, and
	// generate reads the clock or makes random bits.
	compute  computation
	generate func(env *statement.Env, ahead time.Duration) []byte
	// parsesJSON marks one that takes far more memory than its argument and its result.
	parsesJSON bool
}

type computation func(args [][]byte) ([]byte, error)

// Pure reports whether equal arguments always give equal results.
func (f *Function) Pure() bool { return f.generate == nil }

// WorkBytes estimates the memory that a call takes while it runs.
func (f *Function) WorkBytes(args [][]byte) int {
	if f.parsesJSON {
		return value.ParsedBytes(args[0])
	}
	return 0
}

// Call applies f, with the clock so far ahead. Its errors are for the client.
func (f *Function) Call(env *statement.Env, ahead time.Duration, args [][]byte) ([]byte, error) {
	if f.generate != nil {
		return f.generate(env, ahead), nil
	}
	v, err := f.compute(args)
	if len(v) > maxResultBytes {
		return nil, cqlerr.Invalid("The result of %s is longer than the maximum of %d bytes", f.FullName(), maxResultBytes)
	}
	return v, err
}

// FullName returns f's name with its keyspace.
func (f *Function) FullName() string { return Keyspace + "." + f.Name }

// String returns f's signature.
func (f *Function) String() string {
	return fmt.Sprintf("%s : (%s) -> %s", f.FullName(), strings.Join(typeNames(f.Params), ", "), f.Result)
}

func typeNames(types []*schema.Type) []string {
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.String()
	}
	return names
}

// strict returns a function whose result is null if any argument is absent.
func strict(result *schema.Type, compute computation, params ...*schema.Type) *Function {
	return &Function{Params: params, Result: result, compute: func(args [][]byte) ([]byte, error) {
		for i, arg := range args {
			if absent(params[i], arg) {
				return nil, nil
			}
		}
		return compute(args)
	}}
}

// unary returns a strict function of one argument that cannot fail.
func unary(param, result *schema.Type, convert func(v []byte) []byte) *Function {
	return strict(result, func(args [][]byte) ([]byte, error) { return convert(args[0]), nil }, param)
}

// mayFail is unary for a function that can fail, which the client sees under this name.
func mayFail(name string, param, result *schema.Type, convert func(v []byte) ([]byte, error)) *Function {
	return strict(result, func(args [][]byte) ([]byte, error) {
		v, err := convert(args[0])
		if err != nil {
			return nil, cqlerr.FunctionFailure(Keyspace, name, []string{param.String()}, "execution of '%s.%s[%s]' failed: %v", Keyspace, name, param, err)
		}
		return v, nil
	}, param)
}

// absent reports whether v is null, or is empty where that means nothing.
func absent(t *schema.Type, v []byte) bool {
	return v == nil || len(v) == 0 && !isText(t) && t.Kind != schema.KindBlob
}

func isText(t *schema.Type) bool { return t.Kind == schema.KindText || t.Kind == schema.KindASCII }

// A template makes the overload that suits a call, for a function that takes
// too many types to list.
type template func(c *Call) (*Function, error)

// library is every function by name.
type library struct {
	overloads map[string][]*Function
	templates map[string]template
}

var builtins = sync.OnceValue(func() *library {
	l := &library{overloads: map[string][]*Function{}, templates: map[string]template{}}
	l.addBlobFunctions()
	l.addCasts()
	l.addCollectionFunctions()
	l.addJSONFunctions()
	l.addMaskFunctions()
	l.addMathFunctions()
	l.addOperators()
	l.addSimilarityFunctions()
	l.addTimeFunctions()
	l.templates["token"] = token
	return l
})

func (l *library) add(name string, overloads ...*Function) {
	for _, f := range overloads {
		named := *f
		named.Name = name
		l.overloads[name] = append(l.overloads[name], &named)
	}
}

// addWithOldName also adds the spelling of before Cassandra 5.0, which has no underscores.
func (l *library) addWithOldName(name string, overloads ...*Function) {
	l.add(name, overloads...)
	l.add(strings.ReplaceAll(name, "_", ""), overloads...)
}

// Fit says how well an expression suits a type.
type Fit uint8

// The degrees of fit, from worst to best.
const (
	NoFit Fit = iota
	WeakFit
	ExactFit
)

// FitOf says how well values of one type suit another: weakly if their bytes
// can be read as the other's.
func FitOf(from, to *schema.Type) Fit {
	switch {
	case from.SameValues(to):
		return ExactFit
	case to.Kind == schema.KindBlob, slices.Contains(readsAs[to.Kind], from.Kind):
		return WeakFit
	case from.Kind != to.Kind || from.Dimension != to.Dimension || from.Name != to.Name || len(from.Elems) > len(to.Elems):
		return NoFit
	case from.Kind == schema.KindVector && from.Elems[0].Stride() != to.Elems[0].Stride():
		return NoFit
	}
	for i, elem := range from.Elems {
		if FitOf(elem, to.Elems[i]) == NoFit {
			return NoFit
		}
	}
	return WeakFit
}

// readsAs lists, for each kind, the others whose values it can read.
var readsAs = [schema.KindVector + 1][]schema.Kind{
	schema.KindBigint:    {schema.KindTimestamp},
	schema.KindDate:      {schema.KindInt},
	schema.KindText:      {schema.KindASCII},
	schema.KindTime:      {schema.KindBigint},
	schema.KindTimestamp: {schema.KindBigint},
	schema.KindUUID:      {schema.KindTimeUUID},
	schema.KindVarint:    {schema.KindInt, schema.KindBigint},
}
