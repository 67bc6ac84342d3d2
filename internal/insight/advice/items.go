package advice

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/row"
)

// An ItemTable is a DynamoDB table, from a definition or a live catalog.
type ItemTable struct {
	Keyspace, Name string
	// Source is the file and line of its definition. A live table has none.
	Source string
	ItemKeys
	Indexes     []*ItemIndex
	TTL         string // the attribute, if items expire
	Provisioned bool
	Tags        map[string]string
	// FormatKey gives a stored partition key as PartiQL would. Only a live table needs it.
	FormatKey func(row.Key) string
}

// ItemKeys are the keys of a table or an index, and what its items show of them.
type ItemKeys struct {
	Partition, Sort []Attribute
	Sample          Sample
}

// An Attribute is part of a key. Its type is S, N or B.
type Attribute struct{ Name, Type string }

// An ItemIndex is a secondary index.
type ItemIndex struct {
	Name  string
	Local bool
	ItemKeys
	Projection string
	Included   []string
}

// items is the subject of the rules on DynamoDB tables.
type items struct {
	*ItemTable
	live  bool
	pages []insight.Pages
	// largest is its largest item collection, if it has a local index and SSTables.
	largest Partition
}

type itemRule struct {
	name  string
	check func(*items) []Finding
}

var itemRules = []itemRule{
	{"few-values", fewValues},
	{"date-key", dateKey},
	{"growing-collection", growingCollection},
	{"scan", itemScans},
	{"filter", itemFilters},
}

// subject names the table, or one of its indexes as `anillo hot` does.
func (t *items) subject(index string) string {
	if index == "" {
		return t.Name
	}
	return t.Name + "/" + index
}

// checkItems judges each table by itself. Workers' copies of a table then share one finding.
func (r *Report) checkItems(in *Input) {
	type identity struct{ subject, rule, topic, waived string }
	identityOf := func(f Finding) identity { return identity{f.Subject, f.Rule, f.topic, f.Waived} }
	var found []Finding
	copies := map[identity]int{}
	pages := in.Usage.Pages()
	for _, table := range in.Items {
		name := insight.TableName{Keyspace: table.Keyspace, Table: table.Name}
		t := &items{table, in.Live, pages[name], in.Collections[name]}
		for _, f := range r.checkItemTable(t) {
			id := identityOf(f)
			if copies[id] == 0 {
				found = append(found, f)
			}
			copies[id]++
		}
	}
	for i, f := range found {
		if n := copies[identityOf(f)]; n > 1 {
			found[i].Evidence += fmt.Sprintf(" It is so in %d namespaces.", n)
		}
	}
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Compare(a.Subject, b.Subject) })
	r.Findings = append(r.Findings, found...)
}

// waiverTag begins the key of a tag that waives a rule. The rule follows, and then perhaps a colon and an index.
const waiverTag = "anillo:waive:"

func (r *Report) checkItemTable(t *items) (found []Finding) {
	r.checkWaiverTags(t)
	for _, rule := range itemRules {
		for _, f := range rule.check(t) {
			tag := waiverTag + rule.name
			f.Rule = rule.name
			f.Source = t.Source
			f.Waived = strings.TrimSpace(t.Tags[tag])
			if _, index, ok := strings.Cut(f.Subject, "/"); ok {
				tag += ":" + index
				f.Waived = cmp.Or(strings.TrimSpace(t.Tags[tag]), f.Waived)
			}
			if f.doubt != "" {
				r.noteDoubt(f, t.live)
				continue
			}
			f.Waiver = fmt.Sprintf("Give the table the tag {Key: %q, Value: REASON}.", tag)
			found = append(found, f)
		}
	}
	return found
}

// checkWaiverTags notes the waivers that have no effect.
func (r *Report) checkWaiverTags(t *items) {
	for _, key := range slices.Sorted(maps.Keys(t.Tags)) {
		waived, ok := strings.CutPrefix(key, waiverTag)
		name, _, _ := strings.Cut(waived, ":")
		switch {
		case !ok:
		case !slices.ContainsFunc(itemRules, func(rule itemRule) bool { return rule.name == name }):
			r.Note("A tag of %s waives %s, which is not a rule about DynamoDB tables.", t.Name, name)
		case strings.TrimSpace(t.Tags[key]) == "":
			r.Note("The tag %s of %s has no reason for its value, so it waives nothing.", key, t.Name)
		}
	}
}
