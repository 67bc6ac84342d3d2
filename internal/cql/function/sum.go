package function

import (
	"math"
	"math/big"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/schema"
)

// Accumulator folds numbers into one of the same type.
type Accumulator interface {
	// Add takes a value in, unless it is null or empty.
	Add(v []byte)
	// Result returns the fold so far, which for no values is zero.
	Result() ([]byte, error)
	// Reset forgets the values.
	Reset()
}

// Sum returns an accumulator that adds values of type t, or nil if they are
// not numbers. A fixed-width integer wraps around.
func Sum(t *schema.Type) Accumulator { return newAccumulator(t, false) }

// Avg returns an accumulator for the mean of values of type t, or nil if they
// are not numbers. The mean of integers is cut to an integer.
func Avg(t *schema.Type) Accumulator { return newAccumulator(t, true) }

func newAccumulator(t *schema.Type, mean bool) Accumulator {
	switch {
	case !isNumber(t):
		return nil
	case isFloat(t):
		return &floatSum{t: t, mean: mean}
	case t.Kind == schema.KindDecimal:
		return &decimalSum{mean: mean, total: decimal{unscaled: new(big.Int)}}
	default:
		return &integerSum{t: t, mean: mean}
	}
}

type integerSum struct {
	t             *schema.Type
	mean          bool
	count         int64
	total, addend big.Int
}

func (s *integerSum) Add(v []byte) {
	switch {
	case len(v) == 0:
		return
	case len(v) <= 8:
		s.total.Add(&s.total, s.addend.SetInt64(schema.Int64(v)))
	default:
		s.total.Add(&s.total, schema.BigInt(v))
	}
	s.count++
}

func (s *integerSum) Result() ([]byte, error) {
	if s.mean && s.count > 0 {
		return encodeInteger(s.t, new(big.Int).Quo(&s.total, big.NewInt(s.count))), nil
	}
	return encodeInteger(s.t, &s.total), nil
}

func (s *integerSum) Reset() {
	s.count = 0
	s.total.SetInt64(0)
}

// floatSum uses Kahan's compensated summation.
type floatSum struct {
	t            *schema.Type
	mean         bool
	count        float64
	total, error float64
	// plain is the sum without compensation, which infinities do not upset, and
	// scaled is that sum made too small to overflow.
	plain, scaled float64
}

const floatSumScale = 1 << 64

func (s *floatSum) Add(v []byte) {
	if len(v) == 0 {
		return
	}
	f := schema.Float64(v)
	corrected := f - s.error
	total := s.total + corrected
	s.total, s.error = total, (total-s.total)-corrected
	s.plain += f
	s.scaled += f / floatSumScale
	s.count++
}

func (s *floatSum) Result() ([]byte, error) {
	total := s.total
	if math.IsNaN(total) {
		total = s.plain
	}
	switch {
	case !s.mean || s.count == 0:
		return encodeFloat(s.t, total), nil
	case math.IsInf(total, 0):
		return encodeFloat(s.t, s.scaled/s.count*floatSumScale), nil
	default:
		return encodeFloat(s.t, total/s.count), nil
	}
}

func (s *floatSum) Reset() { *s = floatSum{t: s.t, mean: s.mean} }

// decimalSum keeps a mean as Cassandra does: rounded anew after each value.
type decimalSum struct {
	mean  bool
	count int64
	total decimal
	err   error
}

func (s *decimalSum) Add(v []byte) {
	if len(v) == 0 || s.err != nil {
		return
	}
	s.count++
	addend := decodeDecimal(v)
	if s.mean {
		if addend, s.err = addend.addExactly(s.total.negate()); s.err != nil {
			return
		}
		addend.unscaled = divideRounding(addend.unscaled, big.NewInt(s.count), halfEven)
	}
	s.total, s.err = s.total.addExactly(addend)
}

func (s *decimalSum) Result() ([]byte, error) {
	if s.err != nil {
		return nil, cqlerr.Invalid("cannot add up decimals whose scales lie so far apart: %v", s.err)
	}
	return s.total.encode()
}

func (s *decimalSum) Reset() { *s = decimalSum{mean: s.mean, total: decimal{unscaled: new(big.Int)}} }
