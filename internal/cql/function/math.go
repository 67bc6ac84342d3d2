package function

import (
	"errors"
	"math"

	"github.com/cockroachdb/apd/v3"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// maxTranscendentalPrecision bounds the digits of exp and log, which cost far
// more than their number.
const maxTranscendentalPrecision = 1_000

type decimalFunction func(c *apd.Context, result, x *apd.Decimal) (apd.Condition, error)

func (l *library) addMathFunctions() {
	for _, t := range numbers {
		l.add("abs", unary(t, t, func(v []byte) []byte { return abs(t, v) }))
		l.add("round", mayFail("round", t, t, func(v []byte) ([]byte, error) { return round(t, v) }))
		l.add("exp", transcendental("exp", t, math.Exp, (*apd.Context).Exp))
		l.add("log", transcendental("log", t, math.Log, (*apd.Context).Ln))
		l.add("log10", transcendental("log10", t, log10, (*apd.Context).Log10))
	}
}

func abs(t *schema.Type, v []byte) []byte {
	signed := v
	if t.Kind == schema.KindDecimal {
		signed = v[4:]
	}
	if len(signed) > 0 && int8(signed[0]) < 0 {
		return negate(t, v)
	}
	return v
}

// round takes halves up for floats, as Java does, but away from zero for decimals.
func round(t *schema.Type, v []byte) ([]byte, error) {
	switch {
	case isFloat(t):
		f := schema.Float64(v)
		whole := math.Floor(f)
		if f-whole >= 0.5 {
			whole++
		}
		return encodeFloat(t, float64(saturate(t, whole))), nil
	case t.Kind == schema.KindDecimal:
		d := decodeDecimal(v)
		n, err := d.shortened(d.scale).at(0)
		if err != nil {
			return nil, err
		}
		return decimal{n, 0}.encode()
	default:
		return v, nil
	}
}

// log10 is exact for powers of ten, where an integer result would show the error of math.Log10.
func log10(f float64) float64 {
	log := math.Log10(f)
	if n := math.Round(log); math.Abs(n) < 400 && math.Pow10(int(n)) == f {
		return n
	}
	return log
}

// transcendental computes as a double, or as a decimal for the types without a
// width, and converts the result back.
func transcendental(name string, t *schema.Type, float func(float64) float64, exact decimalFunction) *Function {
	through := widen(t, schema.Double)
	return mayFail(name, t, t, func(v []byte) ([]byte, error) {
		v, err := convert(t, through, v)
		if err != nil {
			return nil, err
		}
		if isFloat(through) {
			v = encodeFloat(through, float(schema.Float64(v)))
		} else if v, err = applyToDecimal(exact, v); err != nil {
			return nil, err
		}
		return convert(through, t, v)
	})
}

func applyToDecimal(f decimalFunction, v []byte) ([]byte, error) {
	x, _, err := apd.NewFromString(value.Text(schema.Decimal, v))
	if err != nil {
		return nil, errOutOfRange
	}
	precision := min(max(x.NumDigits(), minQuotientScale), maxTranscendentalPrecision)
	context := apd.BaseContext.WithPrecision(uint32(precision))
	context.Rounding = apd.RoundHalfEven
	var result apd.Decimal
	if _, err := f(context, &result, x); err != nil || result.Form != apd.Finite {
		return nil, errors.New("the result is undefined or out of range")
	}
	return value.Parse(schema.Decimal, result.String())
}
