package insight

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	// What comes after so many kinds of costly page in one period is not counted.
	maxPageShapes = 4096
	// SmallTable is how many items it takes for a scan to cost more than a few queries do.
	SmallTable = 100
	// MaxAttributeBytes is the longest name that a PageShape keeps. A key can have no longer one.
	MaxAttributeBytes = 255
)

// A PageShape is what a DynamoDB scan, or a query with a filter, asks for. It has no values.
// Its table goes by name, so that the count outlives the resets between an application's tests.
type PageShape struct {
	Keyspace string `json:"keyspace"`
	Table    string `json:"table"`
	Index    string `json:"index,omitzero"`
	Scan     bool   `json:"scan,omitzero"`
	// Attribute is the one of the filter's that would make the best key, or empty without a filter.
	Attribute string `json:"attribute,omitzero"`
	// Type is S, N or B if a key condition could do the filter's work on Attribute, and Equal says that it would be =.
	Type  string `json:"type,omitzero"`
	Equal bool   `json:"equal,omitzero"`
}

// Pages counts the costly pages of one shape.
type Pages struct {
	PageShape
	// Runs counts first pages.
	Runs int64 `json:"runs"`
	// The items that were read, and those of them that passed the filter.
	Read int64 `json:"read"`
	Kept int64 `json:"kept"`
}

// CountPage adds a costly page. Each has read many items, so none is passed over.
func (t *Tracker) CountPage(p Pages) {
	if t == nil {
		return
	}
	now := t.now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.usage.at(now).AddPages(p)
}

// AddPages adds to the counts of a shape.
func (u *Usage) AddPages(p Pages) {
	known := u.pages[p.PageShape]
	if known == nil {
		if len(u.pages) >= maxPageShapes {
			return
		}
		if u.pages == nil {
			u.pages = map[PageShape]*Pages{}
		}
		known = &Pages{PageShape: p.PageShape}
		known.Attribute = strings.Clone(p.Attribute) // It may be part of a whole request.
		u.pages[known.PageShape] = known
	}
	known.Runs += p.Runs
	known.Read += p.Read
	known.Kept += p.Kept
}

// A TableName is a keyspace, and a table in it.
type TableName struct{ Keyspace, Table string }

// Pages returns each table's costly pages, those that have read most first.
func (u *Usage) Pages() map[TableName][]Pages {
	sorted := slices.SortedFunc(maps.Values(u.pages), func(a, b *Pages) int {
		return cmp.Or(cmp.Compare(b.Read, a.Read), cmp.Compare(a.Index, b.Index), cmp.Compare(a.Attribute, b.Attribute))
	})
	byTable := map[TableName][]Pages{}
	for _, p := range sorted {
		name := TableName{p.Keyspace, p.Table}
		byTable[name] = append(byTable[name], *p)
	}
	return byTable
}
