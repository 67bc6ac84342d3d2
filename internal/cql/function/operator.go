package function

import (
	"cmp"
	"errors"
	"math"
	"math/big"
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// Negate is the name of the function behind a minus sign.
const Negate = "_negate"

// operator is a binary operator, with its meaning for each family of numbers.
type operator struct {
	symbol  string
	name    string
	integer func(z, x, y *big.Int) *big.Int
	float   func(x, y float64) float64
	decimal func(x, y decimal) (decimal, error)
}

var operators = [...]operator{
	{"+", "_add", (*big.Int).Add, func(x, y float64) float64 { return x + y }, decimal.add},
	{"-", "_subtract", (*big.Int).Sub, func(x, y float64) float64 { return x - y },
		func(x, y decimal) (decimal, error) { return x.add(y.negate()) }},
	{"*", "_multiply", (*big.Int).Mul, func(x, y float64) float64 { return x * y },
		func(x, y decimal) (decimal, error) { return x.multiply(y), nil }},
	{"/", "_divide", (*big.Int).Quo, func(x, y float64) float64 { return x / y }, decimal.divide},
	{"%", "_modulo", (*big.Int).Rem, math.Mod, decimal.remainder},
}

// Operator returns the name of the function behind one of + - * / %.
func Operator(symbol byte) string { return operatorFor(symbol).name }

func operatorFor(symbol byte) *operator {
	return &operators[slices.IndexFunc(operators[:], func(op operator) bool { return op.symbol[0] == symbol })]
}

// Symbol is the inverse of Operator. It returns "" for any other function.
func Symbol(name string) string {
	for _, op := range operators {
		if op.name == name {
			return op.symbol
		}
	}
	return ""
}

func (l *library) addOperators() {
	for _, left := range numbers {
		l.add(Negate, unary(left, left, func(v []byte) []byte { return negate(left, v) }))
		for _, right := range numbers {
			for i := range operators {
				l.add(operators[i].name, operators[i].between(left, right))
			}
		}
	}
	for _, t := range []*schema.Type{schema.Timestamp, schema.Date} {
		for _, op := range []*operator{operatorFor('+'), operatorFor('-')} {
			l.add(op.name, op.shift(t))
		}
	}
	concatenate := func(args [][]byte) ([]byte, error) { return append(append([]byte{}, args[0]...), args[1]...), nil }
	l.add(Operator('+'),
		strict(schema.Text, concatenate, schema.Text, schema.Text),
		strict(schema.Text, concatenate, schema.Text, schema.ASCII),
		strict(schema.Text, concatenate, schema.ASCII, schema.Text),
		strict(schema.ASCII, concatenate, schema.ASCII, schema.ASCII))
}

// widen returns the type that is as wide as both, and has a fraction if either does.
func widen(a, b *schema.Type) *schema.Type {
	width := max(a.Width(), b.Width())
	if a.Width() == 0 || b.Width() == 0 {
		width = 0
	}
	family := []*schema.Type{schema.Tinyint, schema.Smallint, schema.Int, schema.Bigint, schema.Varint}
	if isFloat(a) || isFloat(b) || a.Kind == schema.KindDecimal || b.Kind == schema.KindDecimal {
		family = []*schema.Type{schema.Float, schema.Double, schema.Decimal}
	}
	return family[slices.IndexFunc(family, func(t *schema.Type) bool { return t.Width() == width })]
}

func (op *operator) between(left, right *schema.Type) *Function {
	result := widen(left, right)
	return strict(result, func(args [][]byte) (v []byte, err error) {
		x, errX := operand(left, result, args[0])
		y, errY := operand(right, result, args[1])
		if err = cmp.Or(errX, errY); err == nil {
			v, err = op.apply(result, x, y)
		}
		if err != nil {
			return nil, op.failure(left, right, err)
		}
		return v, nil
	}, left, right)
}

// operand converts a number to the type of an operator's result. Cassandra makes
// a decimal by way of a double, which shows in the scale: 3 becomes 3.0. So does
// this, for as long as no digit is lost.
func operand(from, to *schema.Type, v []byte) ([]byte, error) {
	const exactInDouble = 1 << 53
	if n := schema.Int64(v); to.Kind == schema.KindDecimal && from.Width() > 0 && (isFloat(from) || max(n, -n) <= exactInDouble && n != math.MinInt64) {
		v, _ = convert(from, schema.Double, v)
		from = schema.Double
	}
	return convert(from, to, v)
}

func (op *operator) failure(left, right *schema.Type, cause error) error {
	return cqlerr.FunctionFailure(Keyspace, op.symbol, []string{left.String(), right.String()},
		"the operation '%s %s %s' failed: %v", left, op.symbol, right, cause)
}

func (op *operator) apply(t *schema.Type, x, y []byte) ([]byte, error) {
	if isFloat(t) {
		return encodeFloat(t, op.float(schema.Float64(x), schema.Float64(y))), nil
	}
	if t.Kind == schema.KindDecimal {
		d, err := op.decimal(decodeDecimal(x), decodeDecimal(y))
		if err != nil {
			return nil, err
		}
		return d.encode()
	}
	a, b := schema.BigInt(x), schema.BigInt(y)
	switch byZero := b.Sign() == 0 && (op.symbol == "/" || op.symbol == "%"); {
	case byZero && t.Kind == schema.KindVarint:
		return nil, errors.New("BigInteger divide by zero")
	case byZero:
		return nil, errors.New("/ by zero")
	case len(x)+len(y) > value.MaxNumberBytes:
		return nil, errOutOfRange
	}
	return encodeInteger(t, op.integer(a, a, b)), nil
}

func negate(t *schema.Type, v []byte) []byte {
	switch {
	case isFloat(t):
		return encodeFloat(t, -schema.Float64(v))
	case t.Kind == schema.KindDecimal:
		unscaled, scale := schema.SplitDecimal(v)
		return schema.AppendDecimal(nil, unscaled.Neg(unscaled), scale)
	default:
		return encodeInteger(t, new(big.Int).Neg(schema.BigInt(v)))
	}
}
