package advice

import (
	"regexp"
	"slices"
	"strings"
)

// A schema does not say how fast a table is written, or how many values a key has. Until
// there is data to measure, the rules go by what its names say, in English.

// A name is the words of an identifier, in lower case and in the singular.
type name []string

var wordPattern = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)

// nameOf splits snake_case, kebab-case and camelCase.
func nameOf(identifier string) (n name) {
	for _, word := range wordPattern.FindAllString(identifier, -1) {
		// A run of capitals ends before the one that begins the next word, as in GSIStatus.
		if capitals := len(strings.TrimRight(word, "abcdefghijklmnopqrstuvwxyz")); capitals > 2 && capitals < len(word) {
			n = append(n, strings.ToLower(word[:capitals-1]))
			word = word[capitals-1:]
		}
		n = append(n, singular(strings.ToLower(word)))
	}
	return n
}

func singular(word string) string {
	switch {
	case len(word) < 4 || strings.HasSuffix(word, "ss") || strings.HasSuffix(word, "us") || word == "series":
		return word
	case strings.HasSuffix(word, "ies"):
		return strings.TrimSuffix(word, "ies") + "y"
	}
	return strings.TrimSuffix(word, "s")
}

// A vocabulary is words that tell the rules the same thing.
type vocabulary []string

func words(text string) vocabulary { return strings.Fields(text) }

// has also finds a word that has run into "id", as CQL makes userid of userId.
func (v vocabulary) has(word string) bool {
	return slices.Contains(v, word) || slices.Contains(v, strings.TrimSuffix(word, "id"))
}

func (n name) mentions(v vocabulary) bool { return slices.ContainsFunc(n, v.has) }

// suffixes say how a thing is given, not what it is.
var suffixes = words("id uuid guid key pk nr no num number idx index name code utc str start")

// head returns the word that says what is named: a slot_machine is a machine, and a partition_nr a partition.
func (n name) head() string {
	for i, word := range slices.Backward(n) {
		if i == 0 || !slices.Contains(suffixes, word) {
			return word
		}
	}
	return ""
}

func (n name) is(v vocabulary) bool { return v.has(n.head()) }

func (n name) last() string {
	if len(n) == 0 {
		return ""
	}
	return n[len(n)-1]
}

// identifies reports whether the name is that of an identifier, such as id or commentid.
func (n name) identifies() bool { return strings.HasSuffix(n.last(), "id") }

var (
	calendar = words("year quarter month week day date hour minute")
	// divisions are how an application cuts a series up for itself.
	divisions = words("bucket partition segment chunk period window slot epoch timeslot season semester")
	// datePattern matches the likes of yyyymmdd and ymd.
	datePattern = regexp.MustCompile(`^(y{2,4}m{2}.*|yyyy|ymd?h?|mm|dd)$`)

	machines = words("sensor device machine meter station host server node vehicle truck car taxi bus camera probe gateway thing metric symbol ticker instrument")
	// Several happenings can come at once, where a device's measurements come in turn.
	happenings    = words("event log tick trade quote message click view activity alert tweet")
	measurements  = words("reading metric measurement sample telemetry price series timeseries stream signal position weather")
	streams       = slices.Concat(happenings, measurements)
	people        = words("user username customer author member person patient employee student player owner email")
	organizations = words("tenant org organization organisation company workspace")
	// works are what people make one at a time.
	works  = words("comment review reply thread post feedback rating order purchase payment invoice booking reservation session")
	audits = words("audit auditlog")
	// occasions come to an end, and so does the partition of one.
	occasions = words("job run build execution update deployment trace span session request transaction order trip journey ride flight shipment game match")
	moments   = words("time timestamp ts at on datetime date epoch created")
	deadlines = words("expire expiry expiration deadline due when scheduled")

	// kinds have a handful of values, or a handful that most rows share. A "flag" is not among
	// them: it is more often set on a few items only, for a sparse index.
	kinds = words("status state type kind gender priority severity level tier stage phase role country continent currency " +
		"active enabled deleted completed published archived")
	// arrivals qualify a date that is the day of writing, as a due date or a birthday is not.
	arrivals = slices.Concat(happenings, words("created creation create updated modified added order sale purchase payment visit "+
		"transaction upload posted received execution run job build request record report reading"))
	// spellings add nothing to the name of a date.
	spellings = words("gsi index by key pk str utc bucket")
	// Tables of summaries are small, and seldom written.
	summaries = words("type kind config configuration setting lookup catalog usage cost summary total stat report")
)

// anyIs reports whether one of some identifiers names a thing of the vocabulary.
func anyIs(identifiers []string, v vocabulary) bool {
	return slices.ContainsFunc(identifiers, func(identifier string) bool { return nameOf(identifier).is(v) })
}

// subjectOf returns what a table holds: the orders of orders_by_status.
func subjectOf(table string) name {
	n := nameOf(table)
	if by := slices.Index(n, "by"); by > 0 {
		return n[:by]
	}
	return n
}

// namesSummary reports whether a table is named as a small one.
func namesSummary(table string) bool {
	n := subjectOf(table)
	return n.mentions(summaries) || slices.ContainsFunc(n, func(word string) bool { return strings.HasSuffix(word, "type") })
}

// namesKind reports whether a key is named as one with few values: orderStatus or isOpen, but not userId_status.
func namesKind(identifier string) bool {
	n := nameOf(identifier)
	if len(n) > 1 && (n[0] == "is" || n[0] == "has") {
		return true
	}
	joined := strings.Contains(identifier, "#") || slices.Contains(n, "id") || slices.Contains(n, "and")
	return n.is(kinds) && !n.identifies() && !joined
}

// namesToday reports whether a key is named as the day, month or hour in which a row is written.
func namesToday(n name) bool {
	isPeriod := func(word string) bool { return calendar.has(word) || datePattern.MatchString(word) }
	others := slices.DeleteFunc(slices.Clone(n), func(word string) bool {
		return isPeriod(word) || slices.Contains(arrivals, word) || spellings.has(word)
	})
	// A year alone is as often that of a film or a car.
	return len(others) == 0 && slices.ContainsFunc(n, func(word string) bool { return isPeriod(word) && word != "year" && word != "yyyy" })
}

// namesMoment reports whether a name is that of the time at which something is written.
func namesMoment(identifier string) bool {
	n := nameOf(identifier)
	return n.is(moments) && !n.mentions(deadlines)
}

// isBucket reports whether a part of a partition key closes its partitions, by time or by count.
func (n name) isBucket() bool {
	head := n.head()
	switch {
	case len(n) == 0 || slices.Contains(n, "birth") || n.last() == "name":
		return false
	case slices.Contains(n, "of"): // A day_of_week comes round again.
		return false
	case strings.HasSuffix(head, "ed"): // date_created
		head = n[0]
	}
	return calendar.has(head) || divisions.has(head) || datePattern.MatchString(head) ||
		n[0] == "bucket" || strings.HasSuffix(head, "bucket") || strings.HasSuffix(head, "partition")
}

// A pace is what adds rows to a partition that is ordered by time.
type pace int

const (
	unknownPace pace = iota
	// A program adds them, and does not stop.
	machinePace
	// People add them by hand, or they end with the job, trip or order that the partition is about.
	limitedPace
)

// paceOf judges by the name of a table, and those of its partition key.
func paceOf(table string, partition []string) pace {
	subject := subjectOf(table)
	keyIs := func(v vocabulary) bool { return anyIs(partition, v) }
	switch {
	case subject.mentions(audits) && len(partition) == 1 && keyIs(organizations): // All that its people and programs do.
		return machinePace
	case keyIs(occasions), subject.mentions(works) && (keyIs(people) || !subject.mentions(streams)), subject.mentions(audits):
		return limitedPace
	case keyIs(people) && slices.Contains(subject, "message"): // A person's mailbox, unlike a channel.
		return limitedPace
	case keyIs(machines), subject.mentions(streams):
		return machinePace
	case keyIs(people), slices.ContainsFunc(partition, namesRecord):
		return limitedPace
	}
	return unknownPace
}

// sources are what a program's rows are grouped by, other than machines.
var sources = words("shard channel source feed topic service site zone region location route line tenant store shop branch")

// namesRecord reports whether a key is the id of a product, a project or the like. Unless
// the table is named as a stream, what happens to such a thing is done by people.
func namesRecord(identifier string) bool {
	n := nameOf(identifier)
	return n.identifies() && n[0] != "id" && n[0] != "uuid" && !n.is(sources)
}
