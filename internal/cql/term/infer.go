package term

import (
	"math"
	"strconv"

	"github.com/anillodb/anillo/internal/cql/function"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// fit says how well an expression suits a type. One that is wrong in itself
// fits weakly, so that compiling it reports what is really the matter.
func (c *compilation) fit(t syntax.Term, to *schema.Type) function.Fit {
	if extended, err := c.extension(t); extended != nil || err != nil {
		if err != nil {
			return function.WeakFit
		}
		return function.FitOf(extended.Type(), to)
	}
	if inner := parenthesized(t, to); inner != nil {
		return c.fit(inner, to)
	}
	if isCall(t) {
		f, err := c.resolve(t, to)
		if err != nil {
			return function.WeakFit
		}
		return function.FitOf(f.Result, to)
	}
	switch t := t.(type) {
	case *syntax.Marker:
		return function.WeakFit
	case *syntax.Literal:
		return literalFit(t, to)
	case *syntax.TypeHint:
		hinted, err := c.resolveType(t.Type)
		if err != nil {
			return function.WeakFit
		}
		return function.FitOf(hinted, to)
	default:
		return c.compositeFit(t, to)
	}
}

func literalFit(l *syntax.Literal, to *schema.Type) function.Fit {
	switch {
	case l.Kind == syntax.Null:
		return function.WeakFit
	case !literalSuits(l.Kind, to):
		return function.NoFit
	case literalType(l).Kind == to.Kind:
		return function.ExactFit
	default:
		return function.WeakFit
	}
}

func literalSuits(kind syntax.LiteralKind, t *schema.Type) bool {
	switch t.Kind {
	case schema.KindText, schema.KindASCII, schema.KindInet, schema.KindTuple:
		return kind == syntax.String
	case schema.KindTimestamp, schema.KindDate, schema.KindTime:
		return kind == syntax.String || kind == syntax.Integer
	case schema.KindDuration:
		return kind == syntax.Duration || kind == syntax.Integer
	case schema.KindTinyint, schema.KindSmallint, schema.KindInt, schema.KindBigint, schema.KindCounter, schema.KindVarint:
		return kind == syntax.Integer
	case schema.KindFloat, schema.KindDouble, schema.KindDecimal:
		return kind == syntax.Integer || kind == syntax.Float
	case schema.KindUUID, schema.KindTimeUUID:
		return kind == syntax.UUID
	case schema.KindBoolean:
		return kind == syntax.Boolean
	case schema.KindBlob:
		return kind == syntax.Hex
	default:
		return false
	}
}

// literalType returns the narrowest usual type that holds a constant, or nil for null.
func literalType(l *syntax.Literal) *schema.Type {
	switch l.Kind {
	case syntax.String:
		if value.Validate(schema.ASCII, []byte(l.Text)) == nil {
			return schema.ASCII
		}
		return schema.Text
	case syntax.Integer:
		if n, err := strconv.ParseInt(l.Text, 10, 64); err != nil {
			return schema.Varint
		} else if n < math.MinInt32 || n > math.MaxInt32 {
			return schema.Bigint
		}
		return schema.Int
	case syntax.Float:
		return floatType(l.Text)
	case syntax.Boolean:
		return schema.Boolean
	case syntax.UUID:
		return schema.UUID
	case syntax.Hex:
		return schema.Blob
	case syntax.Duration:
		return schema.Duration
	default:
		return nil
	}
}

// floatType is double, unless that would lose digits.
func floatType(text string) *schema.Type {
	exact, err := value.Parse(schema.Decimal, text)
	if err != nil {
		return schema.Double // NaN or infinite
	}
	double, _ := value.Parse(schema.Double, text)
	kept, _ := value.Parse(schema.Decimal, value.Text(schema.Double, double))
	if schema.Compare(schema.Decimal, exact, kept) != 0 {
		return schema.Decimal
	}
	return schema.Double
}

// infer returns the type that an expression has by itself, or nil if it has
// none. With guess, constants count as their literalType.
func (c *compilation) infer(t syntax.Term, guess bool) (*schema.Type, error) {
	if extended, err := c.extension(t); extended != nil || err != nil {
		if err != nil {
			return nil, err
		}
		return extended.Type(), nil
	}
	if inner := parenthesized(t, nil); inner != nil {
		return c.infer(inner, guess)
	}
	if isCall(t) {
		f, err := c.resolve(t, nil)
		if err != nil {
			return nil, err
		}
		return f.Result, nil
	}
	switch t := t.(type) {
	case *syntax.Literal:
		if guess {
			return literalType(t), nil
		}
	case *syntax.TypeHint:
		return c.resolveType(t.Type)
	case *syntax.ListLiteral:
		return c.inferCollection(schema.KindList, guess, t.Elems)
	case *syntax.SetLiteral:
		return c.inferCollection(schema.KindSet, guess, t.Elems)
	case *syntax.MapLiteral:
		return c.inferCollection(schema.KindMap, guess, t.Keys, t.Values)
	case *syntax.TupleLiteral:
		return c.inferTuple(t, guess)
	}
	return nil, nil
}

// inferCollection finds, for each of its inner types, the first that an element
// tells and the other elements fit.
func (c *compilation) inferCollection(kind schema.Kind, guess bool, sides ...[]syntax.Term) (*schema.Type, error) {
	collection := &schema.Type{Kind: kind, Frozen: true}
	for _, elems := range sides {
		var common *schema.Type
		for _, elem := range elems {
			own, err := c.infer(elem, guess)
			if err != nil {
				return nil, err
			}
			if own != nil && (common == nil || guess && widens(common, own)) {
				common = own
			}
		}
		if common == nil {
			return nil, nil
		}
		collection.Elems = append(collection.Elems, common.Freeze())
	}
	return collection, nil
}

// widens reports whether constants guessed to be of one type are also of a wider one.
func widens(from, to *schema.Type) bool {
	rank := map[schema.Kind]int{schema.KindInt: 1, schema.KindBigint: 2, schema.KindVarint: 3, schema.KindDouble: 4, schema.KindDecimal: 5}
	return rank[from.Kind] > 0 && rank[to.Kind] > rank[from.Kind] || from.Kind == schema.KindASCII && to.Kind == schema.KindText
}

func (c *compilation) inferTuple(t *syntax.TupleLiteral, guess bool) (*schema.Type, error) {
	fields := make([]*schema.Type, len(t.Elems))
	for i, elem := range t.Elems {
		var err error
		if fields[i], err = c.infer(elem, guess); fields[i] == nil {
			return nil, err
		}
	}
	return schema.TupleOf(fields...), nil
}

func (c *compilation) resolveType(t *syntax.Type) (*schema.Type, error) {
	return statement.ResolveType(c.Scope.Schema, c.keyspace, t)
}
