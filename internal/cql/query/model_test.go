package query

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/anillodb/anillo/internal/row"
)

// The positions of the fixture's columns in a model row.
const (
	colK, colA, colS, colV = 0, 1, 4, 5
	columnNames            = "kabcsv"
)

var small = rapid.IntRange(0, 2)

// TestAgainstModel compares random queries, at a random page size, with the same
// query done naively over a list of rows.
func TestAgainstModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := newFixture([3]bool(rapid.SliceOfN(rapid.Bool(), 3, 3).Draw(t, "descending")))
		rows := f.fill(t)
		for range 20 {
			q := &modelQuery{t: t, fixture: f, rows: slices.Clone(rows)}
			q.restrictPartitions()
			q.restrictRows()
			text := q.finish()
			got := f.fetch(t, text, rapid.IntRange(0, 4).Draw(t, "page size"))
			if !slices.EqualFunc(got, q.rows, slices.Equal) {
				t.Fatalf("%s\n got %v\nwant %v", text, got, q.rows)
			}
		}
	})
}

// fill writes random rows, and returns them as SELECT * would.
func (f *fixture) fill(t *rapid.T) (rows [][]int) {
	for k := range 3 {
		var b row.Builder
		static, start := rapid.IntRange(null, 1).Draw(t, "static"), len(rows)
		if static != null {
			b.Row(row.Static)
			f.set(&b, "s", static)
		}
		for _, n := range rapid.SliceOfDistinct(rapid.IntRange(0, 26), rapid.ID).Draw(t, "rows") {
			r := []int{k, n / 9, n / 3 % 3, n % 3, static, small.Draw(t, "v")}
			f.row(&b, r[colA:colS]...)
			f.set(&b, "v", r[colV])
			rows = append(rows, r)
		}
		if len(rows) == start && static != null {
			rows = append(rows, []int{k, null, null, null, static, null})
		}
		f.add(k, &b)
	}
	slices.SortFunc(rows, func(x, y []int) int {
		order := cmp.Compare(row.Token(ints(x[colK])[0]), row.Token(ints(y[colK])[0]))
		for i, column := range f.table.Clustering {
			if column.Descending {
				order = cmp.Or(order, y[colA+i]-x[colA+i])
			}
			order = cmp.Or(order, x[colA+i]-y[colA+i])
		}
		return order
	})
	return rows
}

// modelQuery grows a statement and its expected rows together.
type modelQuery struct {
	*fixture
	t            *rapid.T
	where        []string
	onePartition bool
	rows         [][]int
}

func (q *modelQuery) chance(what string) bool { return rapid.Bool().Draw(q.t, what) }

func (q *modelQuery) keep(relation string, matches func(r []int) bool) {
	q.where = append(q.where, relation)
	q.rows = slices.DeleteFunc(q.rows, func(r []int) bool { return !matches(r) })
}

func tuple[T any](values []T) string {
	return "(" + strings.ReplaceAll(strings.Trim(fmt.Sprint(values), "[]"), " ", ", ") + ")"
}

func columnTuple(first, width int) string {
	return tuple(strings.Split(columnNames[first:first+width], ""))
}

func (q *modelQuery) restrictPartitions() {
	if q.chance("keys") {
		keys := rapid.SliceOfN(small, 0, 3).Draw(q.t, "k")
		q.keep("k IN "+tuple(keys), func(r []int) bool { return slices.Contains(keys, r[colK]) })
		slices.SortStableFunc(q.rows, func(x, y []int) int { return x[colK] - y[colK] })
		q.onePartition = len(keys) == 1
	}
}

func (q *modelQuery) restrictRows() {
	first, width := colA, rapid.IntRange(0, 2).Draw(q.t, "columns in IN")
	if width > 0 {
		choices := rapid.SliceOfN(rapid.SliceOfN(small, width, width), 1, 5).Draw(q.t, "choices")
		var texts []string
		for _, choice := range choices {
			texts = append(texts, tuple(choice))
		}
		q.keep(columnTuple(first, width)+" IN ("+strings.Join(texts, ", ")+")", func(r []int) bool {
			return slices.ContainsFunc(choices, func(choice []int) bool { return slices.Equal(choice, r[first:first+width]) })
		})
	}
	q.bound(first+width, ">", +1)
	q.bound(first+width, "<", -1)
	for _, column := range []int{colS, colV} {
		if v := rapid.IntRange(-6, 1).Draw(q.t, "filter"); v >= 0 {
			q.keep(fmt.Sprintf("%c = %d", columnNames[column], v), func(r []int) bool { return r[column] == v })
		}
	}
}

func (q *modelQuery) bound(first int, op string, sign int) {
	values, inclusive := rapid.SliceOfN(small, 0, colS-first).Draw(q.t, "bound"), q.chance("inclusive")
	if len(values) == 0 {
		return
	}
	if inclusive {
		op += "="
	}
	q.keep(columnTuple(first, len(values))+" "+op+" "+tuple(values), func(r []int) bool {
		order := slices.Compare(r[first:first+len(values)], values)
		return r[colA] != null && (order == sign || order == 0 && inclusive)
	})
}

// finish adds grouping, order and limits, and returns the statement.
func (q *modelQuery) finish() string {
	selection, text := "*", ""
	if len(q.where) > 0 {
		text = " WHERE " + strings.Join(q.where, " AND ")
	}
	reverse := q.onePartition && q.chance("reverse")
	if reverse {
		slices.Reverse(q.rows)
	}
	if width := rapid.IntRange(-2, 4).Draw(q.t, "grouped columns"); width > 0 {
		selection, text = "k, a, b, c, s, v, count(*)", text+" GROUP BY "+strings.Trim(columnTuple(colK, width), "()")
		q.group(width)
	}
	if reverse {
		text += " ORDER BY a " + map[bool]string{true: "ASC", false: "DESC"}[q.table.Clustering[0].Descending]
	}
	if limit := rapid.IntRange(-2, 3).Draw(q.t, "partition limit"); limit > 0 {
		text += fmt.Sprint(" PER PARTITION LIMIT ", limit)
		seen := map[int]int{}
		q.rows = slices.DeleteFunc(q.rows, func(r []int) bool {
			seen[r[colK]]++
			return seen[r[colK]] > limit
		})
	}
	if limit := rapid.IntRange(-5, 10).Draw(q.t, "limit"); limit > 0 {
		text, q.rows = text+fmt.Sprint(" LIMIT ", limit), q.rows[:min(limit, len(q.rows))]
	}
	return "SELECT " + selection + " FROM t" + text
}

func (q *modelQuery) group(width int) {
	var groups [][]int
	for _, r := range q.rows {
		if n := len(groups); n == 0 || !slices.Equal(groups[n-1][:width], r[:width]) {
			groups = append(groups, append(slices.Clone(r), 0))
		}
		groups[len(groups)-1][len(r)]++
	}
	q.rows = groups
}
