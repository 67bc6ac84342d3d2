package value

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/schema"
)

// Duration is a CQL duration. Its fields stay apart because months and days
// vary in length. They are all of one sign.
type Duration struct{ Months, Days, Nanos int64 }

// Encode returns d as three zigzag vints.
func (d Duration) Encode() []byte {
	var v []byte
	for _, n := range [...]int64{d.Months, d.Days, d.Nanos} {
		v = schema.AppendVint(v, uint64(n<<1^n>>63))
	}
	return v
}

// DecodeDuration is the inverse of Encode, and checks what it reads.
func DecodeDuration(v []byte) (Duration, error) {
	var d Duration
	rest := v
	for _, field := range [...]*int64{&d.Months, &d.Days, &d.Nanos} {
		u, size := schema.Vint(rest)
		if size == 0 {
			return d, fmt.Errorf("Expected at least 3 bytes for a duration (%d)", len(v))
		}
		*field, rest = int64(u>>1)^-int64(u&1), rest[size:]
	}
	switch {
	case d.Months != int64(int32(d.Months)):
		return d, fmt.Errorf("The duration months must be a 32 bits integer but was: %d", d.Months)
	case d.Days != int64(int32(d.Days)):
		return d, fmt.Errorf("The duration days must be a 32 bits integer but was: %d", d.Days)
	case d.Negative() && max(d.Months, d.Days, d.Nanos) > 0:
		return d, fmt.Errorf("The duration months, days and nanoseconds must be all of the same sign (%d, %d, %d)", d.Months, d.Days, d.Nanos)
	}
	return d, nil
}

// Negative reports whether d goes back in time.
func (d Duration) Negative() bool { return min(d.Months, d.Days, d.Nanos) < 0 }

// Negate returns -d.
func (d Duration) Negate() Duration { return Duration{-d.Months, -d.Days, -d.Nanos} }

// durationUnit is a multiple of one of a Duration's fields.
type durationUnit struct {
	symbol, name string
	field        int
	size         int64
}

var durationUnits = [...]durationUnit{
	{"y", "years", 0, 12},
	{"mo", "months", 0, 1},
	{"w", "weeks", 1, 7},
	{"d", "days", 1, 1},
	{"h", "hours", 2, int64(time.Hour)},
	{"m", "minutes", 2, int64(time.Minute)},
	{"s", "seconds", 2, int64(time.Second)},
	{"ms", "milliseconds", 2, int64(time.Millisecond)},
	{"us", "microseconds", 2, int64(time.Microsecond)},
	{"ns", "nanoseconds", 2, 1},
}

var durationFields = [...]struct {
	name  string
	limit int64
}{{"months", math.MaxInt32}, {"days", math.MaxInt32}, {"nanoseconds", math.MaxInt64}}

// String returns d as in 1y2mo3d4h, which never speaks of weeks.
func (d Duration) String() string {
	var text []byte
	if d.Negative() {
		text, d = append(text, '-'), d.Negate()
	}
	fields := [...]uint64{uint64(d.Months), uint64(d.Days), uint64(d.Nanos)}
	for _, unit := range durationUnits {
		if n := fields[unit.field] / uint64(unit.size); n > 0 && unit.symbol != "w" {
			text = append(strconv.AppendUint(text, n, 10), unit.symbol...)
			fields[unit.field] %= uint64(unit.size)
		}
	}
	return string(text)
}

var (
	unitsSyntax = pattern(`(?i)^(\d+)(y|mo|w|d|h|s|ms|us|µs|ns|m)`)
	// The ISO 8601 forms, each with the symbols of the units that it captures.
	isoDurations = [...]struct {
		syntax  func() *regexp.Regexp
		symbols string
	}{
		{pattern(`^P(?:(\d+)Y)?(?:(\d+)M)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?)?$`), "y mo d h m s"},
		{pattern(`^P(\d+)W$`), "w"},
		{pattern(`^P(\d{4})-(\d\d)-(\d\d)T(\d\d):(\d\d):(\d\d)$`), "y mo d h m s"},
	}
)

// ParseDuration reads a duration in units, as 1h30m, or in an ISO 8601 form.
func ParseDuration(text string) (Duration, error) {
	rest, negative := strings.CutPrefix(text, "-")
	var sum durationSum
	for _, iso := range isoDurations {
		if m := iso.syntax().FindStringSubmatch(rest); m != nil {
			for i, symbol := range strings.Fields(iso.symbols) {
				sum.add(m[i+1], symbol)
			}
			rest = ""
		}
	}
	for rest != "" {
		m := unitsSyntax().FindStringSubmatch(rest)
		if m == nil {
			return Duration{}, fmt.Errorf("Unable to convert '%s' to a duration", text)
		}
		sum.add(m[1], strings.ReplaceAll(strings.ToLower(m[2]), "µ", "u"))
		rest = rest[len(m[0]):]
	}
	if text == "" {
		sum.err = errors.New("Unable to convert '' to a duration")
	}
	d := Duration{sum.fields[0], sum.fields[1], sum.fields[2]}
	if negative {
		d = d.Negate()
	}
	return d, sum.err
}

// durationSum adds up units, which must come largest first, and keeps the first error.
type durationSum struct {
	fields [len(durationFields)]int64
	next   int // the first unit that may still come
	err    error
}

func (s *durationSum) add(digits, symbol string) {
	i := slices.IndexFunc(durationUnits[:], func(u durationUnit) bool { return u.symbol == symbol })
	if digits == "" || i < 0 || s.err != nil {
		return
	}
	unit := durationUnits[i]
	field := durationFields[unit.field]
	switch n, err := strconv.ParseInt(digits, 10, 64); {
	case i == s.next-1:
		s.err = fmt.Errorf("Invalid duration. The %s are specified multiple times", unit.name)
	case i < s.next:
		s.err = fmt.Errorf("Invalid duration. The %s should be after %s", durationUnits[s.next-1].name, unit.name)
	case err != nil || n > (field.limit-s.fields[unit.field])/unit.size:
		s.err = fmt.Errorf("Invalid duration. The total number of %s must be less or equal to %d", field.name, field.limit)
	default:
		s.fields[unit.field] += n * unit.size
		s.next = i + 1
	}
}
