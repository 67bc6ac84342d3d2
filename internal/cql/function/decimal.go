package function

import (
	"errors"
	"math/big"
	"strings"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

// Cassandra's bounds on decimal arithmetic.
const (
	maxPrecision     = 10_000 // digits of a sum or a product
	minQuotientScale = 32     // and the fewest significant digits of a quotient
	maxQuotientScale = 1_000
)

var (
	errDivisionByZero = errors.New("Division by zero")
	errOutOfRange     = errors.New("the result is out of range")
)

// decimal is unscaled × 10^-scale. A scale may be two billion, so no operation
// lines two numbers up without first looking at how far apart they are.
type decimal struct {
	unscaled *big.Int
	scale    int64
}

func decodeDecimal(v []byte) decimal {
	unscaled, scale := schema.SplitDecimal(v)
	return decimal{unscaled, int64(scale)}
}

func (d decimal) encode() ([]byte, error) {
	if d.scale != int64(int32(d.scale)) {
		return nil, errOutOfRange
	}
	return schema.AppendDecimal(nil, d.unscaled, int32(d.scale)), nil
}

func pow10(n int64) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(n), nil) }

func (d decimal) precision() int64 { return int64(len(strings.TrimPrefix(d.unscaled.String(), "-"))) }

// magnitude is the number of digits before the point, or minus the zeros after it.
func (d decimal) magnitude() int64 { return d.precision() - d.scale }

func (d decimal) negate() decimal { return decimal{new(big.Int).Neg(d.unscaled), d.scale} }

// at returns d's unscaled value at a scale no smaller than its own.
func (d decimal) at(scale int64) (*big.Int, error) {
	switch {
	case d.unscaled.Sign() == 0:
		return new(big.Int), nil
	case scale-d.scale > value.MaxDigits:
		return nil, errOutOfRange
	default:
		return new(big.Int).Mul(d.unscaled, pow10(scale-d.scale)), nil
	}
}

// aligned applies an integer operation at the greater of the two scales.
func (d decimal) aligned(e decimal, op func(z, x, y *big.Int) *big.Int) (decimal, error) {
	scale := max(d.scale, e.scale)
	x, errX := d.at(scale)
	y, errY := e.at(scale)
	if errX != nil || errY != nil {
		return decimal{}, errOutOfRange
	}
	return decimal{op(x, x, y), scale}, nil
}

func (d decimal) addExactly(e decimal) (decimal, error) { return d.aligned(e, (*big.Int).Add) }

func (d decimal) add(e decimal) (decimal, error) {
	if d.magnitude() < e.magnitude() {
		d, e = e, d
	}
	// An addend far below the last digit kept matters only by its sign.
	if last := max(d.scale, maxPrecision-d.magnitude()) + 2; d.unscaled.Sign() != 0 && -e.magnitude() > last {
		e = decimal{big.NewInt(int64(e.unscaled.Sign())), last}
	}
	sum, err := d.addExactly(e)
	if err != nil {
		return sum, err
	}
	return sum.rounded(), nil
}

func (d decimal) multiply(e decimal) decimal {
	return decimal{new(big.Int).Mul(d.unscaled, e.unscaled), d.scale + e.scale}.rounded()
}

func (d decimal) remainder(e decimal) (decimal, error) {
	if e.unscaled.Sign() == 0 {
		return decimal{}, errDivisionByZero
	}
	var quotient decimal
	rest, err := d.aligned(e, func(_, x, y *big.Int) (r *big.Int) {
		quotient.unscaled, r = x.QuoRem(x, y, new(big.Int))
		return r
	})
	if err != nil {
		return rest, err
	}
	// The scale is that of d - quotient × e, where the quotient has no trailing zeros.
	scale := d.scale
	if quotient.unscaled.Sign() != 0 {
		scale = max(scale, e.scale+quotient.trimmed().scale)
	}
	return rest.shortened(rest.scale - scale), nil
}

func (d decimal) divide(e decimal) (decimal, error) {
	if e.unscaled.Sign() == 0 {
		return decimal{}, errors.New("BigInteger divide by zero")
	}
	scale := min(max(minQuotientScale-d.magnitude()+e.magnitude(), d.scale, e.scale, minQuotientScale), maxQuotientScale)
	quotient, err := decimal{d.unscaled, d.scale - scale}.aligned(e, func(_, x, y *big.Int) *big.Int {
		return divideRounding(x, y, halfUp)
	})
	if err != nil {
		return quotient, err
	}
	return decimal{quotient.unscaled, scale}.trimmed(), nil
}

// trimmed returns d without trailing zeros.
func (d decimal) trimmed() decimal {
	if d.unscaled.Sign() == 0 {
		return decimal{d.unscaled, 0}
	}
	digits := d.unscaled.String()
	return d.shortened(int64(len(digits) - len(strings.TrimRight(digits, "0"))))
}

func (d decimal) rounded() decimal { return d.shortened(d.precision() - maxPrecision) }

// shortened rounds away d's last n digits.
func (d decimal) shortened(n int64) decimal {
	switch {
	case n <= 0:
		return d
	case n > d.precision():
		return decimal{new(big.Int), d.scale - n}
	default:
		return decimal{divideRounding(d.unscaled, pow10(n), halfUp), d.scale - n}
	}
}

// whole returns d without its fraction.
func (d decimal) whole() (*big.Int, error) {
	switch {
	case d.scale <= 0:
		return d.at(0)
	case d.magnitude() <= 0:
		return new(big.Int), nil
	default:
		return new(big.Int).Quo(d.unscaled, pow10(d.scale)), nil
	}
}

// rounding says where a half goes.
type rounding bool

const (
	halfUp   rounding = true // away from zero
	halfEven rounding = false
)

func divideRounding(x, y *big.Int, mode rounding) *big.Int {
	quotient, rest := new(big.Int).QuoRem(x, y, new(big.Int))
	if c := rest.Lsh(rest, 1).CmpAbs(y); c > 0 || c == 0 && (mode == halfUp || quotient.Bit(0) == 1) {
		quotient.Add(quotient, big.NewInt(int64(x.Sign()*y.Sign())))
	}
	return quotient
}
