package advice

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// A live sample needs so many items, and a model's so many for each value, to show that values are few.
	minLiveItems     = 200
	minItemsPerValue = 2

	// maxCollectionBytes is AWS's limit on one partition key of a table with a local index.
	maxCollectionBytes = 10 << 30
	// A collection is reported from this share of the limit, while there is time to move it.
	collectionShare = 0.1
)

var (
	states = words("true false yes no active inactive open closed pending new done completed cancelled failed shipped enabled disabled")
	owners = slices.Concat(machines, occasions, organizations, words("account shard"))
	// placeholders are the names of keys that hold several things.
	placeholders = words("pk sk gsi gsipk gsisk gs hash hashkey range partition sort key primary data")
)

// eachPartitionKey applies a rule to the partition key of the table, and to that of each global index.
func (t *items) eachPartitionKey(problem string, evidence func(k *ItemKeys, ofTable bool) string) (found []Finding) {
	// Without a sort key each value is one item: a table of settings, or of daily totals.
	if len(t.Sort) > 0 && !t.isSummary() {
		if text := evidence(&t.ItemKeys, true); text != "" {
			found = append(found, t.shardedTable(Finding{Problem: problem, Evidence: text}))
		}
	}
	for _, x := range t.Indexes {
		if x.Local || len(x.Partition) > 1 {
			continue
		}
		if text := evidence(&x.ItemKeys, false); text != "" {
			found = append(found, t.shardedIndex(x, Finding{Problem: problem + " An index that is throttled holds up the table's writes.", Evidence: text}))
		}
	}
	return found
}

// isSummary reports whether the table is named as a small one, and has no items to show otherwise.
func (t *items) isSummary() bool {
	return namesSummary(t.Name) && t.Sample.items < minLiveItems
}

// namesIdentity reports whether an attribute has as many values as there are users or things, however few a test has made.
func namesIdentity(n name) bool {
	return n.identifies() || n.last() == "name" || n.mentions(people) || n.is(owners) || n.isBucket()
}

func fewValues(t *items) []Finding {
	const problem = "The partition key has few values, so its traffic falls on a few partitions, each limited to 1,000 write units a second."
	return t.eachPartitionKey(problem, func(k *ItemKeys, ofTable bool) string {
		attribute, s := k.Partition[0].Name, &k.Sample
		named := namesKind(attribute)
		switch {
		case s.Varied():
			return ""
		case named && s.items == 0:
			return fmt.Sprintf("The partition key is %q. Going by that name, it has few values.", attribute)
		case named && (s.all(isPlain) || s.all(isEnumerated)), t.showsFewValues(k, ofTable):
			return fmt.Sprintf("The partition key %q has %s in %s: %s.", attribute, plural(int64(len(s.partitions)), "value"), t.sampled(s), s.shown())
		}
		return ""
	})
}

// showsFewValues reports whether the items tell what the key's name does not.
func (t *items) showsFewValues(k *ItemKeys, ofTable bool) bool {
	n, s := nameOf(k.Partition[0].Name), &k.Sample
	if s.Partial || namesIdentity(n) || s.items < minItemsPerValue*len(s.partitions) || s.arePeriods() {
		return false
	}
	if !t.live {
		return s.all(isEnumerated)
	}
	if s.items < minLiveItems {
		return false
	}
	// A test of paging fills one partition, with whatever key.
	if n.mentions(placeholders) {
		return s.all(isEnumerated) || !ofTable && s.all(isPlain)
	}
	return !ofTable || s.all(isPlain)
}

func (t *items) sampled(s *Sample) string {
	if t.live {
		return "a sample of " + plural(int64(s.items), "item")
	}
	return "the " + plural(int64(s.items), "item") + " given"
}

func dateKey(t *items) []Finding {
	const problem = "The partition key follows the date, so all of today's writes go to one partition, which is limited to 1,000 write units a second."
	return t.eachPartitionKey(problem, func(k *ItemKeys, _ bool) string {
		attribute, s := k.Partition[0].Name, &k.Sample
		n := nameOf(attribute)
		switch {
		case s.items == 0 && namesToday(n):
			return fmt.Sprintf("The partition key is %q. Going by that name, items that are written together share it.", attribute)
		case s.arePeriods() && (namesToday(n) || s.items > 1 && (n.mentions(placeholders) || n.isBucket() && len(n) == 1)):
			return fmt.Sprintf("The partition key %q is a date throughout %s: %s.", attribute, t.sampled(s), s.shown())
		}
		return ""
	})
}

func growingCollection(t *items) []Finding {
	var local []string
	for _, x := range t.Indexes {
		if x.Local {
			local = append(local, x.Name)
		}
	}
	if local == nil || len(t.Sort) == 0 {
		return nil
	}
	growth, doubt := t.measuredGrowth(), ""
	if growth == "" {
		growth, doubt = t.expectedGrowth()
	}
	if growth == "" {
		return nil
	}
	return []Finding{t.withoutLocalIndexes(Finding{
		Problem:  "Under a local index the items of one partition key are limited to 10 GB, and then writes to it fail. Here they keep growing.",
		Evidence: fmt.Sprintf("%s The table has the local index %s.", growth, strings.Join(local, " and ")),
		doubt:    doubt,
	})}
}

func (t *items) measuredGrowth() string {
	p := t.largest
	has := fmt.Sprintf("The collection where %s has %s in SSTables", p.Key, size(float64(p.Bytes)))
	switch {
	case float64(p.Bytes) > collectionShare*maxCollectionBytes:
		return has + "."
	case t.TTL == "" && p.Growth*horizon.Seconds() > maxCollectionBytes:
		return fmt.Sprintf("%s, and grows by %s a day.", has, size(p.Growth*day.Seconds()))
	}
	return ""
}

// expectedGrowth looks for a series: a new sort key for each item, and nothing to close a partition.
func (t *items) expectedGrowth() (evidence, doubt string) {
	key, sort, s := t.Partition[0].Name, t.Sort[0], &t.Sample
	pace := paceOf(t.Name, []string{key})
	if t.TTL != "" || nameOf(key).isBucket() || s.all(timePattern.MatchString) {
		return "", ""
	}
	doubt = noWriter
	if pace == machinePace {
		doubt = paceDoubt(t.Name, []string{key})
	}
	timed := s.sortedByTime() || namesMoment(sort.Name)
	switch {
	case t.live && s.largestSeen >= LargeCollection && (timed || sort.Type == "N" || pace == machinePace):
		return fmt.Sprintf("One value of %q has %d items or more, each with a new %q, and there is no TTL.", key, LargeCollection, sort.Name), ""
	case timed && pace != limitedPace:
		return fmt.Sprintf("Items are sorted by the time in %q, %q has no time bucket, and there is no TTL.", sort.Name, key), doubt
	case paceOf(t.Name, nil) == machinePace && pace == machinePace && nameOf(sort.Name).is(streams):
		return fmt.Sprintf("Each item has a new %q, %q has no time bucket, and there is no TTL.", sort.Name, key), doubt
	}
	return "", ""
}
