package advice

import (
	"fmt"
	"slices"

	"github.com/anillodb/anillo/internal/insight"
)

// habits returns the shapes of scan, or else of query, that are part of the application.
func (t *items) habits(scan bool) []insight.Pages {
	return slices.DeleteFunc(slices.Clone(t.pages), func(p insight.Pages) bool {
		return p.Scan != scan || p.Runs < minRuns || scan && p.Read < insight.SmallTable*p.Runs
	})
}

func itemScans(t *items) (found []Finding) {
	for _, p := range t.habits(true) {
		f := Finding{
			Problem:  "The application scans again and again. Each scan reads and pays for every item, so it slows as the table grows.",
			Evidence: fmt.Sprintf("%s have read %s.", plural(p.Runs, "recent scan"), plural(p.Read, "item")),
		}
		if p.Attribute != "" {
			f.Evidence += fmt.Sprintf(" Their filter on %q kept %d.", p.Attribute, p.Kept)
		}
		found = append(found, t.indexFor(p, f))
	}
	return found
}

func itemFilters(t *items) (found []Finding) {
	for _, p := range t.habits(false) {
		found = append(found, t.indexFor(p, Finding{
			Problem:  "A query's filter drops most of what it reads. Every item that is read is paid for, and counts towards the page.",
			Evidence: fmt.Sprintf("In %s, the filter on %q kept %d of %s.", plural(p.Runs, "recent request"), p.Attribute, p.Kept, plural(p.Read, "item")),
		}))
	}
	return found
}

// indexFor adds the index in which a key condition does the work of a scan or a filter.
func (t *items) indexFor(p insight.Pages, f Finding) Finding {
	f.Subject = t.subject(p.Index)
	f.topic = p.Attribute
	f.Afterwards = "Query the index in place of this request. " + forgetting
	wanted := Attribute{p.Attribute, p.Type}
	x := &ItemIndex{Name: t.newIndexName(p.Attribute), Projection: "ALL"}
	var duties []string
	if p.Attribute != "" && p.Type == "" {
		wanted = Attribute{p.Attribute + "Match", "S"}
		duties = append(duties, fmt.Sprintf("No key condition can do what this filter does. Set %q, to any text, only on the items that it would keep.", wanted.Name))
	}
	switch source := t.keysOf(p.Index); {
	case !p.Scan:
		x.Partition = source.Partition
		x.Sort = []Attribute{wanted}
		if len(source.Partition) == 1 && namesCrowdedKey(source.Partition[0].Name) {
			key, duty := shardedKey(source)
			x.Partition = []Attribute{key}
			duties = append(duties, duty)
		}
		if len(source.Sort) > 0 {
			duties = append(duties, fmt.Sprintf("If the query needs the order of %q too, key the index by an attribute that joins the two.", source.Sort[0].Name))
		}
	case p.Equal && !namesCrowdedKey(wanted.Name):
		x.Partition = []Attribute{wanted}
	default:
		x.Partition = []Attribute{{"shard", "N"}}
		duties = append(duties, fmt.Sprintf("Set \"shard\" to a hash of the item's key modulo %d, on the items that the application needs, and query each value.", shards))
		if p.Attribute != "" {
			x.Sort = []Attribute{wanted}
		}
	}
	existing := slices.IndexFunc(t.Indexes, func(other *ItemIndex) bool { return other.serves(x) })
	switch {
	case t.serves(x):
		f.Fix = commented([]string{"Query the table itself, which has the keys for this."})
		f.Afterwards = forgetting
	case existing >= 0:
		f.Fix = commented(append(duties, fmt.Sprintf("The index %s already has the keys for this.", t.Indexes[existing].Name)))
	default:
		f.Fix = commented(duties, t.createIndex(x))
	}
	return f
}

// namesCrowdedKey reports whether an attribute, as a partition key, would bring a finding of its own.
func namesCrowdedKey(attribute string) bool {
	return namesKind(attribute) || namesToday(nameOf(attribute))
}

// keysOf returns the keys of an index, or the table's.
func (t *items) keysOf(index string) *ItemKeys {
	if i := slices.IndexFunc(t.Indexes, func(x *ItemIndex) bool { return x.Name == index }); i >= 0 {
		return &t.Indexes[i].ItemKeys
	}
	return &t.ItemKeys
}

// serves reports whether the keys can answer what the wanted index is for.
func (k *ItemKeys) serves(wanted *ItemIndex) bool {
	return slices.Equal(k.Partition, wanted.Partition) && (wanted.Sort == nil || slices.Equal(k.Sort, wanted.Sort))
}
