package advice

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	// FewValues is the most values that count as few. A sample that has met more needs no further items.
	FewValues = 10
	// LargeCollection is how many items of one partition a sample needs.
	LargeCollection = 500

	maxShownValues = 3
	maxShownBytes  = 40
)

// A Sample is what some items show of a key. The zero value has none.
type Sample struct {
	// Partial says that it stops short, with partitions unseen.
	Partial bool

	items       int
	partitions  map[string]int // at most one more than FewValues
	timedSorts  int
	largestSeen int
}

// Add takes in one item, by the text of its partition key and of its first sort attribute.
func (s *Sample) Add(partition, sort string) {
	s.items++
	if timePattern.MatchString(sort) {
		s.timedSorts++
	}
	if s.partitions == nil {
		s.partitions = map[string]int{}
	}
	if _, known := s.partitions[partition]; known || !s.Varied() {
		s.partitions[partition]++
		s.largestSeen = max(s.largestSeen, s.partitions[partition])
	}
}

// Varied reports whether the partition key has more than a few values.
func (s *Sample) Varied() bool { return len(s.partitions) > FewValues }

var (
	// timePattern finds an ISO date, or seconds or milliseconds since 1970.
	timePattern = regexp.MustCompile(`(19|20)\d\d-[01]\d-[0-3]\d|(^|\D)[12]\d{9}(\d{3})?($|\D)`)
	// periodPattern matches a month, a day or an hour, perhaps after a label.
	periodPattern = regexp.MustCompile(`^([A-Za-z]+[#:_|-])?(19|20)\d\d([-/](0[1-9]|1[0-2])([-/][0-3]\d([T -][0-2]\d)?)?|(0[1-9]|1[0-2])[0-3]\d([0-2]\d)?)$`)
	// constantPattern matches what a program spells out: OPEN, or IN_PROGRESS. A shorter word is more often the code of a place.
	constantPattern = regexp.MustCompile(`^[A-Z][A-Z_]{3,}$`)
)

func (s *Sample) sortedByTime() bool { return s.items > 0 && 2*s.timedSorts > s.items }

// all reports whether there are values, and each passes a test.
func (s *Sample) all(test func(value string) bool) bool {
	for value := range s.partitions {
		if !test(value) {
			return false
		}
	}
	return s.items > 0
}

// arePeriods reports whether each value is a date, under one label if any.
func (s *Sample) arePeriods() bool {
	labels := map[string]bool{}
	return s.all(func(value string) bool {
		match := periodPattern.FindStringSubmatch(value)
		if match != nil {
			labels[match[1]] = true
		}
		return match != nil && len(labels) == 1
	})
}

// isEnumerated reports whether a value is one of a list that a program has, such as OPEN or STATUS#open.
func isEnumerated(value string) bool {
	if label, rest, ok := strings.Cut(value, "#"); ok {
		return nameOf(label).is(kinds) && isPlain(rest)
	}
	return constantPattern.MatchString(value) || states.has(strings.ToLower(value))
}

// isPlain reports whether a value has no sign of an id, or of a shard's suffix.
func isPlain(value string) bool {
	_, err := strconv.ParseInt(value, 10, 8)
	return err == nil || !strings.ContainsAny(value, "#@0123456789")
}

// shown lists the first values.
func (s *Sample) shown() string {
	var quoted []string
	for _, value := range slices.Sorted(maps.Keys(s.partitions)) {
		if len(quoted) == maxShownValues {
			quoted = append(quoted, "...")
			break
		}
		quoted = append(quoted, strconv.Quote(strings.ToValidUTF8(value[:min(len(value), maxShownBytes)], "")))
	}
	return strings.Join(quoted, ", ")
}
