package advice

import (
	"cmp"
	"slices"

	"github.com/anillodb/anillo/internal/schema"
)

// A definition can look like a growing series and still leave open whether it is one.
// Such a table gets a note with the reason, which fails nothing, in place of a finding.

var (
	// tracking is what a program records of a person, many times in a visit.
	tracking = words("event click")
	// things are the words by which a key is known not to be a period of time.
	things = slices.Concat(machines, people, organizations, sources, kinds, streams, occasions, works)
)

// doubtfulTTL is the longest TTL that may do in place of a bucket.
const doubtfulTTL = 3 * month

// noWriter is the doubt about a table whose names say nothing of its pace.
const noWriter = "nothing in its names says that a program writes it"

// paceDoubt returns why people, and not a program, may be adding the rows of what paceOf takes for a stream.
func paceDoubt(table string, partition []string) string {
	subject := subjectOf(table)
	keyIs := func(v vocabulary) bool { return anyIs(partition, v) }
	switch {
	case keyIs(machines) && subject.is(occasions):
		return "a machine's jobs or trips may be few"
	case keyIs(machines), subject.mentions(measurements), subject.mentions(audits):
		return ""
	case keyIs(people) && subject.mentions(tracking):
		return ""
	case keyIs(people), slices.ContainsFunc(partition, namesRecord), slices.Contains(subject, "message") && !keyIs(sources):
		return "a partition is about one person or thing, whose rows people may add by hand"
	}
	return ""
}

// writerDoubt returns why a series may not be written by a program.
func (t *table) writerDoubt() string {
	key := names(t.PartitionKey)
	switch {
	case t.copiesSeries, t.IsCounter():
		return ""
	case paceOf(t.Name, key) == machinePace:
		return paceDoubt(t.Name, key)
	case t.measures():
		return ""
	}
	return noWriter
}

// streams reports whether the table is a series, and its definition shows that a program writes it.
func (t *table) streams() bool { return t.series() && t.writerDoubt() == "" }

// mayBeBucket reports whether a column could hold a period, under a name that the rules cannot read.
func mayBeBucket(c *schema.Column) bool {
	n := nameOf(c.Name)
	read := n.identifies() || n.is(things) || n.last() == "name" || slices.Contains(n, "of")
	return !read && (c.Type.Kind == schema.KindText || isNumber(c))
}

// boundDoubt returns what may keep the partitions of a series small after all.
func (t *table) boundDoubt() string {
	unread := only(t.PartitionKey, mayBeBucket)
	// Where the names are English, a key of one column would be known if it were a period.
	english := namesMoment(t.moment().Name) || nameOf(t.moment().Name).isBucket()
	switch {
	case len(unread) > 0 && (len(t.PartitionKey) > 1 || !english):
		return list(unread[len(unread)-1:]) + " may be a time bucket"
	case t.ttl() > 0 && t.ttl() <= doubtfulTTL:
		return "its TTL of " + span(t.ttl()) + " may keep partitions small enough"
	}
	return ""
}

// growthDoubt returns why a table that looks unbounded may not be.
func (t *table) growthDoubt() string { return cmp.Or(t.boundDoubt(), t.writerDoubt()) }

// surelyUnbounded reports whether the table has a finding of unbounded-partition.
func (t *table) surelyUnbounded() bool { return t.unbounded() && t.growthDoubt() == "" }

// noteDoubt gives a doubtful finding as a note. A live check needs none, since it measures growth.
func (r *Report) noteDoubt(f Finding, live bool) {
	if !live && f.Waived == "" {
		r.Note("%s may be a case of %s, but %s. %s A live check will decide, by how its partitions grow.", f.Subject, f.Rule, f.doubt, f.Evidence)
	}
}
