package function

import (
	"errors"
	"math"
	"math/big"
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// numbers are the numeric types.
var numbers = []*schema.Type{
	schema.Tinyint, schema.Smallint, schema.Int, schema.Bigint, schema.Float,
	schema.Double, schema.Decimal, schema.Varint, schema.Counter,
}

func isNumber(t *schema.Type) bool { return slices.ContainsFunc(numbers, t.Equal) }

func isFloat(t *schema.Type) bool { return t.Kind == schema.KindFloat || t.Kind == schema.KindDouble }

// CastTo returns the name of the function behind CAST(... AS t).
func CastTo(t *schema.Type) string { return "cast_as_" + t.String() }

func (l *library) addCasts() {
	add := func(f *Function) { l.add(CastTo(f.Result), f) }
	for _, from := range numbers {
		for _, to := range numbers {
			if from != to && to != schema.Counter {
				add(mayFail(CastTo(to), from, to, func(v []byte) ([]byte, error) { return convert(from, to, v) }))
			}
		}
	}
	printable := []*schema.Type{schema.Inet, schema.Boolean, schema.TimeUUID, schema.Timestamp, schema.Date, schema.Time, schema.UUID}
	for _, from := range slices.Concat(numbers, printable) {
		text := func(v []byte) []byte { return []byte(value.Text(from, v)) }
		add(unary(from, schema.ASCII, text))
		add(unary(from, schema.Text, text))
	}
	add(unary(schema.ASCII, schema.Text, func(v []byte) []byte { return v }))
	add(timeConversion(schema.TimeUUID, schema.Date))
	add(timeConversion(schema.Timestamp, schema.Date))
	add(timeConversion(schema.TimeUUID, schema.Timestamp))
	add(timeConversion(schema.Date, schema.Timestamp))
}

// convert changes a number's type by Java's rules: fractions are cut off,
// integers wrap around, and floats saturate.
func convert(from, to *schema.Type, v []byte) ([]byte, error) {
	switch {
	case from.Kind == to.Kind:
		return v, nil
	case to.Kind == schema.KindDecimal && isFloat(from):
		if f := schema.Float64(v); math.IsNaN(f) {
			return nil, errors.New("A NaN cannot be converted into a decimal")
		} else if math.IsInf(f, 0) {
			return nil, errors.New("An infinite number cannot be converted into a decimal")
		}
		return value.Parse(to, value.Text(from, v))
	case to.Kind == schema.KindDecimal:
		return schema.AppendDecimal(nil, schema.BigInt(v), 0), nil
	case isFloat(to) && isFloat(from):
		return encodeFloat(to, schema.Float64(v)), nil
	case isFloat(to):
		return value.Parse(to, value.Text(from, v)) // the one way that rounds only once
	case isFloat(from):
		return encodeInteger(to, big.NewInt(saturate(to, schema.Float64(v)))), nil
	case from.Kind != schema.KindDecimal:
		return encodeInteger(to, schema.BigInt(v)), nil
	}
	d := decodeDecimal(v)
	if to.Kind != schema.KindVarint {
		d.scale = max(d.scale, -64) // further zeros change none of the low 64 bits
	}
	n, err := d.whole()
	if err != nil {
		return nil, err
	}
	return encodeInteger(to, n), nil
}

// saturate converts f to a long, or to an int on its way to a narrower type.
func saturate(to *schema.Type, f float64) int64 {
	var limit int64 = math.MaxInt64
	if width := to.Width(); width > 0 && width <= 4 {
		limit = math.MaxInt32
	}
	switch {
	case math.IsNaN(f):
		return 0
	case f >= float64(limit):
		return limit
	case f <= float64(^limit):
		return ^limit
	default:
		return int64(f)
	}
}

// encodeInteger keeps the low bytes of n if t has a fixed width.
func encodeInteger(t *schema.Type, n *big.Int) []byte {
	v := schema.AppendBigInt(nil, n)
	if t.Kind == schema.KindVarint {
		return v
	}
	return value.Integer(t, schema.Int64(v[max(len(v)-8, 0):]))
}

func encodeFloat(t *schema.Type, f float64) []byte {
	if math.IsNaN(f) {
		f = value.NaN
	}
	if t.Kind == schema.KindFloat {
		return value.Float(float32(f))
	}
	return value.Double(f)
}

// ResolveCast is Resolve for a cast of the call's one argument.
func (c *Call) ResolveCast(to *schema.Type) (*Function, error) {
	c.Name, c.Receiver = CastTo(to), nil
	if c.Args[0].Fit(to) == ExactFit {
		same := func(args [][]byte) ([]byte, error) { return args[0], nil }
		return &Function{Name: c.Name, Params: []*schema.Type{to}, Result: to, compute: same}, nil
	}
	f, err := c.Resolve()
	if f == nil && err == nil {
		err = cqlerr.Invalid("%s cannot be cast to %s", c.Args[0], to)
	}
	return f, err
}
