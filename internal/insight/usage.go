package insight

import (
	"maps"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// Usage is kept for this period and the last, so that advice ends once it has been taken.
	usagePeriod = time.Hour
	// What comes after so many tables, or kinds of costly query, in one period is not counted.
	maxTables  = 1024
	maxQueries = 256
)

// Traits are the facts about a CQL request that advice draws on.
type Traits uint8

// The traits.
const (
	CQL        Traits = 1 << iota // every CQL request has it
	Null                          // sets a column to null
	Expiring                      // writes with a TTL
	DeletesRow                    // deletes rows by their whole key
	FromStart                     // reads a partition with no bound on its rows
	// GuardsPartition is a conditional write that needs its partition whole: a batch, or one beside static columns.
	GuardsPartition
	// Current writes a row that is clustered by the present moment.
	Current
)

// A Query is the shape of a SELECT that scans, filters or counts. It has no values.
type Query struct {
	Table row.TableID `json:"table"`
	Text  string      `json:"text"`

	Scans   bool `json:"scans,omitzero"` // every partition
	Filters bool `json:"filters,omitzero"`
	Counts  bool `json:"counts,omitzero"` // every row of a partition, or of the table
	// The columns that it restricts by = or IN, by an inequality, by their elements, and by a map's keys.
	Equal       []string `json:"equal,omitzero"`
	Range       []string `json:"range,omitzero"`
	Contains    []string `json:"contains,omitzero"`
	ContainsKey []string `json:"contains_key,omitzero"`

	Runs int64 `json:"runs"`
}

// Levels counts requests by their consistency level.
type Levels [coordinator.LocalOne + 1]int64

// Total returns the requests at all levels.
func (l *Levels) Total() (n int64) {
	for _, count := range l {
		n += count
	}
	return n
}

// TableUsage counts a table's CQL requests, and those that have each trait.
type TableUsage struct {
	Reads      Levels `json:"reads"`
	Writes     Levels `json:"writes"`
	Nulls      int64  `json:"nulls"`
	Expiring   int64  `json:"expiring"`
	RowDeletes int64  `json:"row_deletes"`
	FromStart  int64  `json:"from_start"`

	GuardsPartition int64 `json:"guards_partition,omitzero"`
	Current         int64 `json:"current,omitzero"`
}

// Count adds n requests.
func (u *TableUsage) Count(write bool, level coordinator.Consistency, traits Traits, n int64) {
	switch {
	case !level.Valid():
		return
	case write:
		u.Writes[level] += n
	default:
		u.Reads[level] += n
	}
	with := func(trait Traits) int64 { return n * int64(min(traits&trait, 1)) }
	u.Nulls += with(Null)
	u.Expiring += with(Expiring)
	u.RowDeletes += with(DeletesRow)
	u.FromStart += with(FromStart)
	u.GuardsPartition += with(GuardsPartition)
	u.Current += with(Current)
}

func (u *TableUsage) add(other *TableUsage) {
	for level := range u.Reads {
		u.Reads[level] += other.Reads[level]
		u.Writes[level] += other.Writes[level]
	}
	u.Nulls += other.Nulls
	u.Expiring += other.Expiring
	u.RowDeletes += other.RowDeletes
	u.FromStart += other.FromStart
	u.GuardsPartition += other.GuardsPartition
	u.Current += other.Current
}

// Usage is how tables are used. The zero value is empty.
type Usage struct {
	tables  map[row.TableID]*TableUsage
	queries map[string]*Query // by text
	pages   map[PageShape]*Pages
}

// Table returns the counts of the table with this id.
func (u *Usage) Table(id row.TableID) TableUsage {
	if t := u.tables[id]; t != nil {
		return *t
	}
	return TableUsage{}
}

// table returns nil if there is no room for another table.
func (u *Usage) table(id row.TableID) *TableUsage {
	t := u.tables[id]
	if t == nil && len(u.tables) < maxTables {
		if t = new(TableUsage); u.tables == nil {
			u.tables = map[row.TableID]*TableUsage{}
		}
		u.tables[id] = t
	}
	return t
}

// AddTable adds to a table's counts.
func (u *Usage) AddTable(id row.TableID, counts *TableUsage) {
	if t := u.table(id); t != nil {
		t.add(counts)
	}
}

// AddQuery adds runs of a query.
func (u *Usage) AddQuery(q *Query, runs int64) {
	if known := u.queries[q.Text]; known != nil {
		known.Table, known.Runs = q.Table, known.Runs+runs // the table may have been made anew
	} else if len(u.queries) < maxQueries {
		if u.queries == nil {
			u.queries = map[string]*Query{}
		}
		u.queries[q.Text] = new(*q)
		u.queries[q.Text].Runs = runs
	}
}

// Queries returns the costly queries of a table, in order of their text.
func (u *Usage) Queries(id row.TableID) (queries []Query) {
	for _, text := range slices.Sorted(maps.Keys(u.queries)) {
		if q := u.queries[text]; q.Table == id {
			queries = append(queries, *q)
		}
	}
	return queries
}

// history is the usage of the last period and of this one.
type history struct {
	period        int64
	last, current Usage
}

// at returns the usage that a request at this time belongs to.
func (h *history) at(now time.Time) *Usage {
	switch period := now.UnixNano() / int64(usagePeriod); {
	case period == h.period+1:
		*h = history{period: period, last: h.current}
	case period > h.period:
		*h = history{period: period}
	}
	return &h.current
}

// Usage returns how this node's clients have used tables in the last hour or two.
func (t *Tracker) Usage() *Usage {
	now, sum := t.now(), new(Usage)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.usage.at(now)
	for _, u := range []*Usage{&t.usage.last, &t.usage.current} {
		for id, counts := range u.tables {
			sum.AddTable(id, counts)
		}
		for _, q := range u.queries {
			sum.AddQuery(q, q.Runs)
		}
		for _, p := range u.pages {
			sum.AddPages(*p)
		}
	}
	return sum
}
