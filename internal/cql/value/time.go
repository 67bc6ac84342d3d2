package value

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/anillodb/anillo/internal/schema"
)

// MillisPerDay is the length of a day; timestamps know no leap seconds.
const MillisPerDay = 24 * 60 * 60 * 1000

// Date encodes a date given in days since 1970.
func Date(days int64) []byte { return Int(int32(days) ^ math.MinInt32) }

// Days is the inverse of Date.
func Days(date []byte) int64 { return int64(int32(schema.Int64(date)) ^ math.MinInt32) }

// Patterns are compiled when first needed, to keep the process quick to start.
func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

const datePattern = `(\d{4}|[+-]\d{4,9})-(\d\d)-(\d\d)`

var (
	dateSyntax      = pattern(`^` + datePattern + `$`)
	timeSyntax      = pattern(`^(\d\d?):(\d\d?):(\d\d?)(?:\.(\d{1,9}))?$`)
	timestampSyntax = pattern(`^` + datePattern + `(?:[ T](\d\d?):(\d\d?)(?::(\d\d?)(?:\.(\d{0,9}))?)?)?(?: ?(.+))?$`)
	offsetSyntax    = pattern(`^(?:UTC|GMT)?([+-])(\d\d):?(\d\d)?$`)
)

func isInteger(text string) bool {
	digits := strings.TrimPrefix(text, "-")
	return digits != "" && strings.Trim(digits, "0123456789") == ""
}

// number converts digits that a pattern has matched; none at all are zero.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// calendarDay returns the start of a day, if the calendar has that day.
func calendarDay(ymd []string) (start time.Time, ok bool) {
	month, day := time.Month(number(ymd[1])), number(ymd[2])
	start = time.Date(number(ymd[0]), month, day, 0, 0, 0, 0, time.UTC)
	return start, start.Month() == month && start.Day() == day
}

// timeOfDay takes hours, minutes, seconds and the digits of a fraction.
func timeOfDay(fields []string) (sinceMidnight time.Duration, ok bool) {
	h, m, s := number(fields[0]), number(fields[1]), number(fields[2])
	nanos := number((fields[3] + "000000000")[:9])
	return time.Duration((h*60+m)*60+s)*time.Second + time.Duration(nanos), h < 24 && m < 60 && s < 60
}

// parseTimestamp reads milliseconds since 1970, or a date with an optional
// time and zone. Without a zone it is in UTC, so that all nodes agree.
func parseTimestamp(text string) ([]byte, error) {
	if isInteger(text) {
		millis, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("Unable to make long (for date) from: '%s'", text)
		}
		return Bigint(millis), nil
	}
	if m := timestampSyntax().FindStringSubmatch(text); m != nil {
		day, dayOK := calendarDay(m[1:4])
		// Unlike a date, a timestamp may name the 31st of any month, and the hour 24:00.
		if month := number(m[2]); !dayOK && month >= 1 && month <= 12 && number(m[3]) > 28 && number(m[3]) <= 31 {
			day, dayOK = day.AddDate(0, 0, -day.Day()), true
		}
		clock, clockOK := timeOfDay(m[4:8])
		clockOK = clockOK || clock == 24*time.Hour
		if zone := parseZone(m[8]); dayOK && clockOK && zone != nil {
			t := day.Add(clock)
			t = time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), zone)
			return Bigint(t.UnixMilli()), nil
		}
	}
	return nil, fmt.Errorf("Unable to parse a date/time from '%s'", text)
}

// parseZone returns nil for a zone that it does not know.
func parseZone(text string) *time.Location {
	if m := offsetSyntax().FindStringSubmatch(text); m != nil {
		minutes := number(m[2])*60 + number(m[3])
		if minutes > 18*60 || number(m[3]) >= 60 {
			return nil
		}
		return time.FixedZone("", number(m[1]+"60")*minutes)
	}
	switch text {
	case "", "Z", "UTC", "GMT":
		return time.UTC
	case "Local":
		return nil
	case "PST", "PDT":
		text = "America/Los_Angeles"
	case "MST", "MDT":
		text = "America/Denver"
	case "CST", "CDT":
		text = "America/Chicago"
	case "EST", "EDT":
		text = "America/New_York"
	}
	zone, _ := time.LoadLocation(text)
	return zone
}

// parseDate reads a date, or its encoding as an unsigned number.
func parseDate(text string) ([]byte, error) {
	if isInteger(text) {
		n, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("Unable to make unsigned int (for date) from: '%s'", text)
		}
		return Int(int32(n)), nil
	}
	if m := dateSyntax().FindStringSubmatch(text); m != nil {
		day, ok := calendarDay(m[1:])
		switch days := day.Unix() / (MillisPerDay / 1000); {
		case ok && days < math.MinInt32:
			return nil, fmt.Errorf("Input date %s is less than min supported date -5877641-06-23", text)
		case ok && days > math.MaxInt32:
			return nil, fmt.Errorf("Input date %s is greater than max supported date +5881580-07-11", text)
		case ok:
			return Date(days), nil
		}
	}
	return nil, fmt.Errorf("Unable to coerce '%s' to a formatted date (long)", text)
}

// parseTime reads a time of day, or nanoseconds since midnight.
func parseTime(text string) ([]byte, error) {
	if isInteger(text) {
		nanos, err := strconv.ParseInt(text, 10, 64)
		if err != nil || nanos < 0 || nanos >= int64(24*time.Hour) {
			return nil, fmt.Errorf("Unable to make long (for time) from: '%s'", text)
		}
		return Bigint(nanos), nil
	}
	if m := timeSyntax().FindStringSubmatch(strings.TrimSpace(text)); m != nil {
		if clock, ok := timeOfDay(m[1:]); ok {
			return Bigint(int64(clock)), nil
		}
	}
	return nil, fmt.Errorf("(TimeType) Unable to coerce '%s' to a formatted time (long)", text)
}

func formatTimestamp(v []byte, separator string) string {
	return formatMillis(schema.Int64(v), time.DateOnly+separator+"15:04:05.000Z")
}

func formatDate(v []byte) string { return formatMillis(Days(v)*MillisPerDay, time.DateOnly) }

// formatMillis gives a year of more than four digits a sign, as ISO 8601 does.
func formatMillis(millis int64, layout string) string {
	t := time.UnixMilli(millis).UTC()
	if t.Year() > 9999 {
		layout = "+" + layout
	}
	return t.Format(layout)
}

func formatTime(v []byte) string {
	return time.Unix(0, schema.Int64(v)).UTC().Format("15:04:05.000000000")
}
