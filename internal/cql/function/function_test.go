package function

import (
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/schema/schematest"
)

func parse(t *testing.T, typ *schema.Type, text string) []byte {
	t.Helper()
	v, err := value.Parse(typ, text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func TestDecimalsFarApart(t *testing.T) {
	for _, c := range []struct {
		x      string
		symbol byte
		y      string
		want   string
	}{
		{"1", '+', "1e-2000000000", "1." + strings.Repeat("0", maxPrecision-1)},
		{"1e2000000000", '-', "1", "1." + strings.Repeat("0", maxPrecision-1) + "E+2000000000"},
		{"1e2000000000", '*', "1e2000000000", "out of range"},
		{"1e2000000000", '/', "3", "out of range"},
		{"1e2000000000", '%', "3", "out of range"},
		{"2", '/', "3", "0.66666666666666666666666666666667"},
		{"13.0", '%', "1.250", "0.50"},
	} {
		f := operatorFor(c.symbol).between(schema.Decimal, schema.Decimal)
		v, err := f.Call(nil, 0, [][]byte{parse(t, schema.Decimal, c.x), parse(t, schema.Decimal, c.y)})
		// Rounding up may carry into one digit more.
		if got := value.Text(schema.Decimal, v); err == nil && schema.Compare(schema.Decimal, v, parse(t, schema.Decimal, c.want)) != 0 ||
			err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %c %s: got %.40s, %v; want %.40s", c.x, c.symbol, c.y, got, err, c.want)
		}
	}
}

func TestDecimalArithmeticAgreesWithFractions(t *testing.T) {
	draw := func(t *rapid.T) decimal {
		return decimal{big.NewInt(rapid.Int64().Draw(t, "unscaled")), rapid.Int64Range(-20, 20).Draw(t, "scale")}
	}
	exact := func(d decimal) *big.Rat {
		r, _ := new(big.Rat).SetString(value.Text(schema.Decimal, schema.AppendDecimal(nil, d.unscaled, int32(d.scale))))
		return r
	}
	rapid.Check(t, func(t *rapid.T) {
		x, y := draw(t), draw(t)
		if sum, err := x.add(y); err != nil || exact(sum).Cmp(new(big.Rat).Add(exact(x), exact(y))) != 0 {
			t.Fatalf("%v + %v = %v, %v", x, y, sum, err)
		}
		if product := x.multiply(y); exact(product).Cmp(new(big.Rat).Mul(exact(x), exact(y))) != 0 {
			t.Fatalf("%v * %v = %v", x, y, product)
		}
		if y.unscaled.Sign() == 0 {
			return
		}
		ratio := new(big.Rat).Quo(exact(x), exact(y))
		quotient, err := x.divide(y)
		if err != nil || new(big.Rat).Abs(new(big.Rat).Sub(exact(quotient), ratio)).Cmp(exact(decimal{big.NewInt(1), minQuotientScale})) > 0 {
			t.Fatalf("%v / %v = %v, %v", x, y, quotient, err)
		}
		whole := new(big.Rat).SetInt(new(big.Int).Quo(ratio.Num(), ratio.Denom()))
		if rest, err := x.remainder(y); err != nil || exact(rest).Cmp(new(big.Rat).Sub(exact(x), whole.Mul(whole, exact(y)))) != 0 {
			t.Fatalf("%v %% %v = %v, %v", x, y, rest, err)
		}
	})
}

func TestAccumulators(t *testing.T) {
	for _, c := range []struct {
		t                *schema.Type
		values, sum, avg string
	}{
		{schema.Int, "", "0", "0"},
		{schema.Tinyint, "127 127 -1", "-3", "84"},
		{schema.Varint, "-99999999999999999999 -2", "-100000000000000000001", "-50000000000000000000"},
		{schema.Double, "1e16 1 1", "1.0000000000000002E16", "3.333333333333334E15"},
		{schema.Double, "1.7e308 1.7e308", "Infinity", "1.7E308"},
		{schema.Float, "Infinity 1 1", "Infinity", "Infinity"},
		{schema.Decimal, "1 2", "3", "1"},
		{schema.Decimal, "1.0 2.00", "3.00", "1.50"},
	} {
		for _, fold := range []struct {
			Accumulator
			want string
		}{{Sum(c.t), c.sum}, {Avg(c.t), c.avg}} {
			fold.Add(parse(t, c.t, "5"))
			fold.Reset()
			fold.Add(nil)
			for _, text := range strings.Fields(c.values) {
				fold.Add(parse(t, c.t, text))
			}
			if v, err := fold.Result(); err != nil || value.Text(c.t, v) != fold.want {
				t.Errorf("%s %s: got %s, %v; want %s", c.t, c.values, value.Text(c.t, v), err, fold.want)
			}
		}
	}
}

// Whatever valid values a function is given, it fails or returns a valid value.
func TestResultsAreValid(t *testing.T) {
	var all []*Function
	for _, name := range slices.Sorted(maps.Keys(builtins().overloads)) {
		all = append(all, builtins().overloads[name]...)
	}
	all = slices.DeleteFunc(all, func(f *Function) bool { return !f.Pure() })
	for range 30 {
		rapid.Check(t, func(t *rapid.T) {
			f := rapid.SampledFrom(all).Draw(t, "function")
			args := make([][]byte, len(f.Params))
			for i, param := range f.Params {
				args[i] = drawArgument(t, param)
			}
			if v, err := f.Call(nil, 0, args); err == nil && value.Validate(f.Result, v) != nil {
				t.Fatalf("%s of %x is %x", f, args, v)
			}
		})
	}
}

func drawArgument(t *rapid.T, typ *schema.Type) []byte {
	switch choice := rapid.IntRange(0, 9).Draw(t, "choice"); {
	case choice == 8:
		return nil
	case choice == 9 && value.Validate(typ, []byte{}) == nil:
		return []byte{}
	case typ.Kind == schema.KindDuration:
		field := rapid.Int64Range(0, 1<<31-1)
		return value.Duration{Months: field.Draw(t, "months"), Days: field.Draw(t, "days"), Nanos: field.Draw(t, "millis") * nanosPerMilli}.Encode()
	case typ.Kind == schema.KindDecimal:
		return schema.AppendDecimal(nil, big.NewInt(rapid.Int64().Draw(t, "unscaled")), rapid.SampledFrom([]int32{0, 2, -2, 40, -1 << 31, 1<<31 - 1}).Draw(t, "scale"))
	default:
		return schematest.Value(t, typ)
	}
}
