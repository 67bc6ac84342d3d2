package advice

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/schema"
)

const (
	maxPartitionBytes = 100e6
	// A bucket is chosen to fill only so much, which leaves room for traffic to double.
	bucketBytes = maxPartitionBytes / 2
	// shortTTL bounds a partition as well as a bucket does, unless its rate is known to be high.
	shortTTL = week
	// horizon is how far ahead the growth of a partition that never closes is projected.
	horizon = year
)

type period struct {
	name   string
	length time.Duration
}

var periods = []period{{"year", year}, {"month", month}, {"week", week}, {"day", day}, {"hour", time.Hour}, {"minute", time.Minute}}

func (t *table) unbounded() bool {
	_, bucketed := t.bucket()
	return !bucketed && t.gainsRows() && !t.keptWhole() && t.rowLife() > shortTTL
}

var (
	shortPeriods = words("minute second min sec")
	longPeriods  = words("hour week month")
	// rollupPattern matches the name of a table with a row for each hour, or for longer: kpis_1d, or hourly_totals.
	rollupPattern = regexp.MustCompile(`(?i)(^|_)(hourly|daily|weekly|monthly|\d+(h|d|w|mo|y))($|_)`)
)

// gainsRows reports whether a partition is on course for many rows. Many writes add to one
// row of counters, so those take a row for each minute: half a million a year.
func (t *table) gainsRows() bool {
	if t.IsCounter() {
		return t.timed() && nameOf(t.moment().Name).mentions(shortPeriods) && !t.keyIs(occasions)
	}
	return t.series() && !t.rolledUp()
}

// rolledUp reports whether a timestamp stands for a whole hour or more, which makes under 9,000 rows a year.
func (t *table) rolledUp() bool {
	m := t.moment()
	if m.Type.Kind != schema.KindTimestamp || m != t.Clustering[len(t.Clustering)-1] {
		return false
	}
	return rollupPattern.MatchString(t.Name) || nameOf(m.Name).is(longPeriods)
}

// rowLife is how long a row is kept. The TTL of writes that give their own is not known, and is taken to be short.
func (t *table) rowLife() time.Duration {
	if 2*t.usage.Expiring > t.usage.Writes.Total() {
		return cmp.Or(t.ttl(), shortTTL)
	}
	return cmp.Or(t.ttl(), horizon)
}

func unboundedPartition(t *table) []Finding {
	if !t.unbounded() {
		return nil
	}
	key := primaryKey(t.PartitionKey, t.Clustering)
	if doubt := t.growthDoubt(); doubt != "" {
		return []Finding{{Evidence: key + " orders rows by time.", doubt: doubt}}
	}
	growth := "nothing ever closes a partition"
	if t.ttl() > 0 {
		growth = "a partition holds " + span(t.ttl()) + " of them"
	}
	evidence := fmt.Sprintf("%s orders rows by time, and %s.", key, growth)
	if t.collides() {
		evidence += " Two events of one millisecond also overwrite each other."
	}
	return []Finding{{
		Problem:  "This time series has no time bucket, so a busy partition grows until reads, compaction and repair suffer.",
		Evidence: evidence,
		Fix:      t.bucketed(t.bestBucket()),
		remedy:   newTable,
	}}
}

// bestBucket is a day, or a year of daily rows, unless a partition is known to be on course to grow too large.
func (t *table) bestBucket() period {
	if p, found := t.worstPartition(); found && p.Growth > 0 {
		return bucketFor(p.Growth)
	}
	if m := t.moment(); m != nil && m.Type.Kind == schema.KindDate {
		if t.daily() {
			return period{"year", year}
		}
		return period{"month", month}
	}
	return period{"day", day}
}

// bucketFor returns the longest period in which a partition stays small.
func bucketFor(bytesPerSecond float64) period {
	for _, p := range periods {
		if bytesPerSecond*p.length.Seconds() <= bucketBytes {
			return p
		}
	}
	return periods[len(periods)-1]
}

func (t *table) bucketed(p period) string {
	d := design{suffix: "by_" + p.name, partition: t.PartitionKey, clustering: t.Clustering}
	t.addBucket(&d, p)
	return t.rekeyed(d)
}

// projected returns the size that a partition is on course for. Only in a time series is
// each write known to be a new row; elsewhere it may replace one.
func (t *table) projected(p Partition) float64 {
	life, bucketed := t.bucket()
	if !bucketed {
		life = horizon
	}
	if t.moment() == nil || t.IsCounter() || t.keyIs(occasions) {
		life = 0
	}
	return max(float64(p.Bytes), p.Growth*min(life, t.rowLife()).Seconds())
}

// worstPartition returns the one that will be largest, if that is too large.
func (t *table) worstPartition() (p Partition, found bool) {
	if len(t.stored.Partitions) == 0 {
		return p, false
	}
	p = slices.MaxFunc(t.stored.Partitions, func(a, b Partition) int { return cmp.Compare(t.projected(a), t.projected(b)) })
	return p, t.projected(p) > maxPartitionBytes
}

func largePartition(t *table) []Finding {
	p, found := t.worstPartition()
	if !found {
		return nil
	}
	f := Finding{
		Problem:  "A partition has passed 100 MB.",
		Evidence: fmt.Sprintf("The partition where %s has %s in SSTables.", p.Key, size(float64(p.Bytes))),
		remedy:   newTable,
	}
	grows := t.moment() != nil && p.Growth > 0
	if p.Bytes <= maxPartitionBytes {
		left := time.Duration((maxPartitionBytes - float64(p.Bytes)) / p.Growth * float64(time.Second))
		f.Problem = "A partition is on course to pass 100 MB in " + span(left) + "."
	}
	switch {
	case t.keptWhole():
		f.Evidence += " Conditional writes span its rows, so it cannot be split."
		f.Fix = "-- Keep the key. Write old rows with a TTL or delete them by range,\n" +
			"-- and move the columns that no condition reads to a table of their own."
		f.remedy = inPlace
	case grows:
		bucket := bucketFor(p.Growth)
		f.Evidence += fmt.Sprintf(" It grows by %s an hour, so a bucket of one %s would hold %s.",
			size(p.Growth*time.Hour.Seconds()), bucket.name, size(p.Growth*bucket.length.Seconds()))
		f.Fix = t.bucketed(bucket)
	default:
		f.Fix = t.sharded(int(math.Ceil(float64(p.Bytes) / bucketBytes)))
	}
	return []Finding{f}
}

// byTimestampAlone reports whether nothing but the time of writing tells the rows of a partition apart.
func (t *table) byTimestampAlone() bool {
	if len(t.Clustering) != 1 || t.Clustering[0].Type.Kind != schema.KindTimestamp || !t.timed() {
		return false
	}
	// A counter's updates add up, and a column such as hour or window_start means one row for each.
	n := nameOf(t.Clustering[0].Name)
	return !t.IsCounter() && !n.isBucket() && n.last() != "start"
}

// collides also looks for a sign that a partition has several writers. One device, job or person writes its rows in turn.
func (t *table) collides() bool {
	subject := subjectOf(t.Name)
	switch {
	case !t.byTimestampAlone():
		return false
	case t.streams() && subject.mentions(happenings) && !t.keyIs(people), slices.Contains(subject, "message"):
		return true
	case t.keyIs(machines), t.keyIs(people), t.PartitionKey[0].Name == "id": // The history of one thing.
		return false
	case !t.streams() && (t.keyIs(occasions) || !namesMoment(t.moment().Name)):
		return false
	}
	hasOwnID := func(c *schema.Column) bool { return nameOf(c.Name).identifies() }
	return slices.ContainsFunc(t.Regular, hasOwnID) || nameOf(t.moment().Name).mentions(happenings)
}

func timestampCollision(t *table) []Finding {
	if !t.collides() || t.surelyUnbounded() { // That finding tells of this fault too, and its fix mends both.
		return nil
	}
	fix := t.rekeyed(design{suffix: "v2", partition: t.PartitionKey, clustering: t.Clustering})
	if t.unbounded() {
		fix = t.bucketed(t.bestBucket()) // One table mends both.
	}
	return []Finding{{
		Problem:  "Two events of one partition in the same millisecond overwrite each other, with no error.",
		Evidence: primaryKey(t.PartitionKey, t.Clustering) + " tells a partition's rows apart by a timestamp alone.",
		Fix:      fix,
		remedy:   newTable,
	}}
}
