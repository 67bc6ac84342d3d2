package advice

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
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

// bucketName matches names such as day, event_date and time_bucket, but not birthday.
var bucketName = regexp.MustCompile(`(?i)(^|_)(bucket|period|window|slot|epoch|quarter|year|month|week|day|date|hour|minute|y{2,4}_?m{2}\w*|ymd?h?)($|_)|bucket`)

func isMoment(c *schema.Column) bool {
	return c.Type.Kind == schema.KindTimestamp || c.Type.Kind == schema.KindTimeUUID
}

func isBucket(c *schema.Column) bool {
	return bucketName.MatchString(c.Name) || c.Type.Kind == schema.KindDate || c.Type.Kind == schema.KindTimestamp
}

// moment returns the clustering column that makes the table a time series, or nil.
func (t *table) moment() *schema.Column {
	if i := slices.IndexFunc(t.Clustering, isMoment); i >= 0 {
		return t.Clustering[i]
	}
	return nil
}

// bucket reports whether the partition key has a time bucket, and its length if the key tells it.
func (t *table) bucket() (length time.Duration, ok bool) {
	for _, c := range only(t.PartitionKey, isBucket) {
		ok = true
		named := slices.IndexFunc(periods, func(p period) bool { return strings.Contains(strings.ToLower(c.Name), p.name) })
		switch {
		case named >= 0:
			length = min(cmp.Or(length, horizon), periods[named].length)
		case c.Type.Kind == schema.KindDate:
			length = min(cmp.Or(length, horizon), day)
		}
	}
	return length, ok
}

// listsEntities reports whether the table ends its key with another table's whole key, as
// orders by customer does. It grows as fast as people make things, not as fast as a clock.
func (t *table) listsEntities() bool {
	last := t.Clustering[len(t.Clustering)-1]
	for other := range t.in.State.Schema.Keyspace(t.Keyspace).Tables.Values() {
		if key := other.PartitionKey[0]; len(other.PartitionKey) == 1 && len(other.Clustering) == 0 && key.Type.Equal(last.Type) {
			// A key named id is known by its table's name: orders.id is order_id, or orders_by_customer.id.
			entity, qualified := strings.CutSuffix(last.Name, "_"+key.Name)
			if key.Name == last.Name && (key.Name != "id" || strings.HasPrefix(t.Name, other.Name+"_")) || qualified && strings.HasPrefix(other.Name, entity) {
				return true
			}
		}
	}
	return false
}

func (t *table) ttl() time.Duration { return time.Duration(t.Options.DefaultTTL) * time.Second }

func (t *table) unbounded() bool {
	_, bucketed := t.bucket()
	return t.moment() != nil && !bucketed && !t.listsEntities() && (t.ttl() == 0 || t.ttl() > shortTTL)
}

func unboundedPartition(t *table) []Finding {
	if !t.unbounded() {
		return nil
	}
	growth := "nothing ever closes a partition"
	if t.ttl() > 0 {
		growth = "a partition holds " + span(t.ttl()) + " of them"
	}
	return []Finding{{
		Problem:  "This time series has no time bucket, so a busy partition grows until reads, compaction and repair suffer.",
		Evidence: fmt.Sprintf("%s orders rows by time, and %s.", primaryKey(t.PartitionKey, t.Clustering), growth),
		Fix:      t.bucketed(t.bestBucket()),
	}}
}

// bestBucket is a day, unless a partition is known to be on course to grow too large.
func (t *table) bestBucket() period {
	if p, found := t.worstPartition(); found && p.Growth > 0 {
		return bucketFor(p.Growth)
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
	if t.moment() == nil {
		life = 0
	}
	return max(float64(p.Bytes), p.Growth*min(life, cmp.Or(t.ttl(), life)).Seconds())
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
	f := Finding{Problem: "A partition has passed 100 MB.", Evidence: fmt.Sprintf("The partition where %s has %s in SSTables.", p.Key, size(float64(p.Bytes)))}
	if t.moment() == nil || p.Growth == 0 {
		shard, shards := t.newColumn("shard", schema.Int), math.Ceil(float64(p.Bytes)/bucketBytes)
		duty := fmt.Sprintf("Set %s to a hash of the row's key modulo %.0f, and read all shards to list a partition.", shard.Name, shards)
		f.Fix = t.rekeyed(design{suffix: "sharded", duties: []string{duty}, partition: with(t.PartitionKey, shard), clustering: t.Clustering})
		return []Finding{f}
	}
	if p.Bytes <= maxPartitionBytes {
		left := time.Duration((maxPartitionBytes - float64(p.Bytes)) / p.Growth * float64(time.Second))
		f.Problem = "A partition is on course to pass 100 MB in " + span(left) + "."
	}
	bucket := bucketFor(p.Growth)
	f.Evidence += fmt.Sprintf(" It grows by %s an hour, so a bucket of one %s would hold %s.",
		size(p.Growth*time.Hour.Seconds()), bucket.name, size(p.Growth*bucket.length.Seconds()))
	f.Fix = t.bucketed(bucket)
	return []Finding{f}
}

func (t *table) collides() bool {
	if len(t.Clustering) != 1 || t.Clustering[0].Type.Kind != schema.KindTimestamp || t.listsEntities() {
		return false
	}
	// A counter's updates add up, and a column such as hour means one row for each.
	return !t.IsCounter() && !slices.ContainsFunc(periods, func(p period) bool { return p.name == t.Clustering[0].Name })
}

func timestampCollision(t *table) []Finding {
	if !t.collides() {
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
	}}
}
