package function

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	// unixTicks is 1970 in a time UUID, which counts 100 ns from 1582.
	unixTicks     = 0x01B21DD213814000
	ticksPerMilli = 10_000
	nanosPerMilli = int64(time.Millisecond)

	// The least and greatest second halves of a time UUID, which sort as signed bytes.
	leastNode    = 0x8080808080808080
	greatestNode = 0x7F7F7F7F7F7F7F7F
	uuidVariant  = 1 << 63
)

func (l *library) addTimeFunctions() {
	now := &Function{Result: schema.TimeUUID, generate: func(env *statement.Env, ahead time.Duration) []byte {
		return timeUUID(env.Tick()+ahead.Nanoseconds()/100, uuidVariant|rand.Uint64()>>2)
	}}
	l.add("now", now)
	l.addWithOldName("current_timeuuid", now)
	for _, t := range []*schema.Type{schema.Timestamp, schema.Date, schema.Time} {
		l.addWithOldName("current_"+t.String(), &Function{Result: t, generate: func(env *statement.Env, ahead time.Duration) []byte {
			return fromMillis(t, env.Now().Add(ahead).UnixMilli())
		}})
	}
	l.add("uuid", &Function{Result: schema.UUID, generate: func(*statement.Env, time.Duration) []byte {
		id := uuid.New()
		return id[:]
	}})
	l.addWithOldName("min_timeuuid", timeConversion(schema.Timestamp, schema.TimeUUID))
	l.addWithOldName("max_timeuuid", unary(schema.Timestamp, schema.TimeUUID, func(v []byte) []byte {
		return timeUUID((schema.Int64(v)+1)*ticksPerMilli-1, greatestNode)
	}))
	l.addWithOldName("to_date", timeConversion(schema.TimeUUID, schema.Date), timeConversion(schema.Timestamp, schema.Date))
	l.addWithOldName("to_timestamp", timeConversion(schema.TimeUUID, schema.Timestamp), timeConversion(schema.Date, schema.Timestamp))
	for _, t := range []*schema.Type{schema.TimeUUID, schema.Timestamp, schema.Date} {
		l.addWithOldName("to_unix_timestamp", timeConversion(t, schema.Bigint))
	}
	l.add("floor",
		floor(schema.Timestamp, schema.Timestamp, false), floor(schema.Timestamp, schema.Timestamp, true),
		floor(schema.TimeUUID, schema.Timestamp, false), floor(schema.TimeUUID, schema.Timestamp, true),
		floor(schema.Date, schema.Date, false), floor(schema.Date, schema.Date, true),
		strict(schema.Time, floorTime, schema.Time, schema.Duration))
}

func timeUUID(ticksSince1970 int64, node uint64) []byte {
	return binary.BigEndian.AppendUint64(schema.AppendUUIDTicks(make([]byte, 0, 16), ticksSince1970+unixTicks), node)
}

// ToMillis returns a time UUID, date or timestamp in milliseconds since 1970.
func ToMillis(t *schema.Type, v []byte) int64 {
	switch t.Kind {
	case schema.KindTimeUUID:
		return (schema.UUIDTicks(v) - unixTicks) / ticksPerMilli
	case schema.KindDate:
		return value.Days(v) * value.MillisPerDay
	default:
		return schema.Int64(v)
	}
}

// fromMillis is the inverse of ToMillis. Like Cassandra, both round toward 1970:
// applications may have stored keys that were computed so.
func fromMillis(t *schema.Type, millis int64) []byte {
	switch t.Kind {
	case schema.KindTimeUUID:
		return timeUUID(millis*ticksPerMilli, leastNode)
	case schema.KindDate:
		return value.Date(millis / value.MillisPerDay)
	case schema.KindTime:
		return value.Bigint(millis % value.MillisPerDay * nanosPerMilli)
	default:
		return value.Bigint(millis)
	}
}

func timeConversion(from, to *schema.Type) *Function {
	return unary(from, to, func(v []byte) []byte { return fromMillis(to, ToMillis(from, v)) })
}

// addDuration moves a time by months, then by the rest. A month that lacks the
// day ends on its last one.
func addDuration(millis int64, d value.Duration) int64 {
	if d.Months != 0 {
		start := time.UnixMilli(millis).UTC()
		end := start.AddDate(0, int(d.Months), 0)
		if end.Day() != start.Day() {
			end = end.AddDate(0, 0, -end.Day())
		}
		millis = end.UnixMilli()
	}
	return millis + d.Days*value.MillisPerDay + d.Nanos/nanosPerMilli
}

// tooFine returns the smallest unit of a date or a timestamp if d is finer than that.
func tooFine(t *schema.Type, d value.Duration) (unit string) {
	switch {
	case t.Kind == schema.KindDate && d.Nanos != 0:
		return "day"
	case d.Nanos%nanosPerMilli != 0:
		return "millisecond"
	default:
		return ""
	}
}

// shift returns the operator that moves a timestamp or a date by a duration.
func (op *operator) shift(t *schema.Type) *Function {
	return strict(t, func(args [][]byte) ([]byte, error) {
		d, _ := value.DecodeDuration(args[1])
		if unit := tooFine(t, d); unit != "" {
			return nil, op.failure(t, schema.Duration, fmt.Errorf("The duration must have a %s precision. Was: %s", unit, d))
		}
		if op.symbol == "-" {
			d = d.Negate()
		}
		return fromMillis(t, addDuration(ToMillis(t, args[0]), d)), nil
	}, t, schema.Duration)
}

// floor returns the function that rounds a time down to a whole number of
// steps from a start, which is 1970 unless it is given.
func floor(t, result *schema.Type, withStart bool) *Function {
	params := []*schema.Type{t, schema.Duration}
	if withStart {
		params = append(params, result)
	}
	return strict(result, func(args [][]byte) ([]byte, error) {
		millis, start := ToMillis(t, args[0]), int64(0)
		if withStart {
			start = ToMillis(result, args[2])
		}
		step, _ := value.DecodeDuration(args[1])
		switch unit := tooFine(t, step); {
		case unit != "" && t.Kind == schema.KindDate:
			return nil, cqlerr.Invalid("The floor on date values cannot be computed for the %s duration as precision is below 1 %s", step, unit)
		case unit != "":
			return nil, cqlerr.Invalid("The floor cannot be computed for the %s duration as precision is below 1 %s", step, unit)
		case start > millis:
			return nil, cqlerr.Invalid("The floor function starting time is greater than the provided time")
		case step.Negative():
			return nil, errNegativeStep
		}
		return fromMillis(result, floorMillis(millis, start, step)), nil
	}, params...)
}

var errNegativeStep = cqlerr.Invalid("Negative durations are not supported by the floor function")

func floorMillis(millis, start int64, step value.Duration) int64 {
	if step == (value.Duration{}) {
		return millis
	}
	after := func(n int64) int64 {
		return addDuration(start, value.Duration{Months: n * step.Months, Days: n * step.Days}) + n*(step.Nanos/nanosPerMilli)
	}
	// Months vary in length, so their mean gives a count that is close.
	const meanMonthMillis = 2_629_746_000
	const maxCorrection = 3
	length := step.Months*meanMonthMillis + step.Days*value.MillisPerDay + step.Nanos/nanosPerMilli
	n := int64(uint64(millis-start)/uint64(length)) + 1
	for tries := 0; tries < maxCorrection && n > 0 && after(n) > millis; tries++ {
		n--
	}
	return after(n)
}

func floorTime(args [][]byte) ([]byte, error) {
	nanos := schema.Int64(args[0])
	step, _ := value.DecodeDuration(args[1])
	switch {
	case step.Negative():
		return nil, errNegativeStep
	case step.Months != 0 || step.Days != 0 || step.Nanos > value.MillisPerDay*nanosPerMilli:
		return nil, cqlerr.Invalid("For time values, the floor can only be computed for durations smaller that a day")
	case step.Nanos == 0:
		return args[0], nil
	}
	return value.Bigint(nanos - nanos%step.Nanos), nil
}
