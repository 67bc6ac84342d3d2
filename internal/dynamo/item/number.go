package item

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// AWS's limits on a number: 38 digits, from 1E-130 to below 1E+126.
const (
	maxDigits   = 38
	minExponent = -129
	maxExponent = 126
)

// A decimal is sign × 0.digits × 10^exponent, with no zero at either end of digits.
type decimal struct {
	sign     int
	digits   string
	exponent int
}

var (
	errOverflow  = fault.Invalid("Number overflow. Attempting to store a number with magnitude larger than supported range")
	errUnderflow = fault.Invalid("Number underflow. Attempting to store a number with magnitude smaller than supported range")
)

// ParseNumber returns the normalised number that text spells.
func ParseNumber(text string) (Value, error) {
	mantissa, power := text, int64(0)
	var err error
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		mantissa = text[:i]
		power, err = strconv.ParseInt(text[i+1:], 10, 64)
	}
	if err != nil || !isMantissa(mantissa) {
		return Value{}, notNumeric(text)
	}
	d := split(mantissa)
	if d.sign == 0 {
		return Int(0), nil // whatever its exponent, which AWS once allowed and which loses nothing
	}
	switch point := int64(d.exponent); {
	case power <= math.MaxInt32 && power > math.MaxInt32-point: // the older layer's sum wraps
		return Value{}, fault.WithOlder(errOverflow, errUnderflow.Error())
	case power > maxExponent-point:
		return Value{}, errOverflow
	case power < minExponent-point:
		return Value{}, errUnderflow
	case len(d.digits) > maxDigits:
		return Value{}, fault.Invalid("Attempting to store more than 38 significant digits in a Number")
	}
	d.exponent += int(power)
	return Value{Type: Number, Text: d.String()}, nil
}

func notNumeric(text string) error {
	const message = "The parameter cannot be converted to a numeric value"
	err := fault.Invalid("%s: %s", message, text)
	if text == "" {
		return fault.WithOlder(err, message)
	}
	return err
}

// Int returns the number n.
func Int(n int) Value { return Value{Type: Number, Text: strconv.Itoa(n)} }

func isMantissa(s string) bool {
	digits, points := 0, 0
	for i := range len(s) {
		switch c := s[i]; {
		case '0' <= c && c <= '9':
			digits++
		case c == '.':
			points++
		case i > 0 || c != '+' && c != '-':
			return false
		}
	}
	return digits > 0 && points <= 1
}

// split takes apart a well-formed number that has no exponent.
func split(text string) decimal {
	whole, fraction, _ := strings.Cut(strings.TrimLeft(text, "+-"), ".")
	significant := strings.TrimLeft(whole+fraction, "0")
	d := decimal{sign: 1, digits: strings.TrimRight(significant, "0"), exponent: len(significant) - len(fraction)}
	switch {
	case d.digits == "":
		return decimal{}
	case text[0] == '-':
		d.sign = -1
	}
	return d
}

// String spells the number without an exponent, as AWS returns it.
func (d decimal) String() string {
	var text string
	switch {
	case d.sign == 0:
		return "0"
	case d.exponent <= 0:
		text = "0." + strings.Repeat("0", -d.exponent) + d.digits
	case d.exponent < len(d.digits):
		text = d.digits[:d.exponent] + "." + d.digits[d.exponent:]
	default:
		text = d.digits + strings.Repeat("0", d.exponent-len(d.digits))
	}
	if d.sign < 0 {
		return "-" + text
	}
	return text
}

func (d decimal) compare(other decimal) int {
	if d.sign != other.sign {
		return cmp.Compare(d.sign, other.sign)
	}
	return d.sign * cmp.Or(cmp.Compare(d.exponent, other.exponent), strings.Compare(d.digits, other.digits))
}

// size is a byte, one more for each pair of digits counted from the decimal
// point, and one for a minus sign.
func (d decimal) size() int {
	size := 1 + (len(d.digits)+d.exponent&1+1)/2
	if d.sign < 0 {
		size++
	}
	return size
}

// Add returns the exact sum of two numbers, or an error if it is out of range.
func Add(a, b Value) (Value, error) { return calculate(apd.BaseContext.Add, a, b) }

// Subtract returns the exact difference of two numbers, or an error if it is out of range.
func Subtract(a, b Value) (Value, error) { return calculate(apd.BaseContext.Sub, a, b) }

func calculate(operation func(result, x, y *apd.Decimal) (apd.Condition, error), a, b Value) (Value, error) {
	var result, x, y apd.Decimal
	_, _, errX := x.SetString(a.Text)
	_, _, errY := y.SetString(b.Text)
	_, err := operation(&result, &x, &y)
	if err := errors.Join(errX, errY, err); err != nil {
		return Value{}, err
	}
	if text := result.Text('f'); len(split(text).digits) <= maxDigits {
		return ParseNumber(text)
	}
	return Value{}, fault.Invalid("The result has more than 38 significant digits, which is more than a number can hold")
}
