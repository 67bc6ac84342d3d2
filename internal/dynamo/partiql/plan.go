package partiql

import (
	"cmp"
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

const (
	// maxReads is AWS's limit on the reads by key that one SELECT comes to.
	maxReads = 50
	// maxBranches is how many are examined, in case a later one has another fault or makes the SELECT a scan.
	maxBranches = 512
)

var errTooManyReads = fault.Invalid("Too many decomposed read operations for a given query.")

// A Read is a query of one partition or, if that is missing, a scan.
type Read struct {
	Partition item.Value
	Prefix    []item.Value // of a sort key with several attributes: Sort tests the one after them
	Sort      Test
}

// A Plan is the reads of a SELECT, which its WHERE clause then filters. No item is in two of its reads.
type Plan struct {
	Reads   []Read // in the order to make them
	Reverse bool   // within each
}

// Source returns the index that a SELECT reads, or nil for the table itself. It also checks the columns.
func (s *Statement) Source(t *catalog.Table) (*catalog.Index, error) {
	x := t.Index(s.Index)
	switch {
	case s.columnsErr != nil:
		return nil, s.columnsErr
	case x == nil && s.Index != "":
		return nil, fault.Invalid("The table does not have the specified index")
	}
	return x, nil
}

// Plan works out the reads of a SELECT from its Source.
func (s *Statement) Plan(t *catalog.Table, x *catalog.Index) (*Plan, error) {
	keys := t.Keys
	if x != nil {
		keys = x.Keys
	}
	if err := checkScalar(keys, s.Where); err != nil {
		return nil, err
	}
	if keys.MultiAttribute() {
		return s.planMultiAttribute(t, x)
	}
	branches, err := s.branches(keys)
	if err != nil {
		return nil, err
	}
	p := new(Plan)
	for _, b := range branches {
		p.Reads = append(p.Reads, b.Read)
	}
	if branches == nil {
		p.Reads = s.confine(keys)
	}
	slices.SortFunc(p.Reads, compareReads)
	if err := cmp.Or(s.checkOrder(keys, p.Reads), checkReads(keys, p.Reads), checkFilters(keys, branches)); err != nil {
		return nil, err
	}
	if x != nil {
		if err := checkProjected(t, x, branches); err != nil {
			return nil, err
		}
	}
	s.arrange(keys, p)
	return p, nil
}

// branches returns nil if AWS would scan. It checks the types of the keys up to the first branch that says so.
func (s *Statement) branches(keys catalog.KeySchema) (branches []branch, err error) {
	for terms := range disjuncts(keys, s.Where.Conjuncts()) {
		b, keyed := branchOf(keys, terms)
		if !keyed {
			return nil, nil
		}
		if err := cmp.Or(checkKeyType(keys[len(keys)-1], b.Sort.Values...), checkKeyType(keys[0], b.Partition)); err != nil {
			return nil, err
		}
		branches = append(branches, b)
		if len(branches) == maxBranches {
			break
		}
	}
	return branches, nil
}

// confine finds the reads for a WHERE clause that AWS would scan for. The same items
// cost less where the clause still names their partitions, as with two bounds on the sort key.
func (s *Statement) confine(keys catalog.KeySchema) (reads []Read) {
	partitions := partitionsOf(keys, s.Where)
	if partitions == nil || len(partitions) > maxReads || !fit(keys, 0, partitions) {
		return make([]Read, 1)
	}
	var sort Test
	if len(keys) > 1 {
		sort = s.testOfKey(keys, 1)
	}
	slices.SortFunc(partitions, item.Compare)
	for _, partition := range slices.CompactFunc(partitions, item.Value.Equal) {
		reads = append(reads, Read{Partition: partition, Sort: sort})
	}
	return reads
}

// fit reports whether the i'th attribute of the keys can have all the values.
func fit(keys catalog.KeySchema, i int, values []item.Value) bool {
	return !slices.ContainsFunc(values, func(v item.Value) bool { return v.Type != keys[i].Type || keys.CheckValue(i, v) != nil })
}

// testOfKey returns one test that the i'th attribute of the keys passes wherever the WHERE clause holds.
func (s *Statement) testOfKey(keys catalog.KeySchema, i int) (narrowed Test) {
	for _, term := range s.Where.Conjuncts() {
		if name, test := testOf(term); name == keys[i].Name && fit(keys, i, test.Values) {
			narrowed = narrowed.narrow(test)
		}
	}
	return narrowed
}

// Locate returns the read that goes on after an entry, and whether the entry lies inside it and not
// before it. That may be the end of the reads. It returns -1 for an entry of none of their partitions.
func (p *Plan) Locate(keys catalog.KeySchema, entry item.Item) (read int, inside bool) {
	partition := keys.PartitionOf(entry)
	read = slices.IndexFunc(p.Reads, func(r Read) bool { return !r.Partition.Exists() || r.Partition.Equal(partition) })
	if read < 0 || !p.Reads[read].Partition.Exists() || len(keys) == 1 || keys.MultiAttribute() {
		return read, true
	}
	for ; read < len(p.Reads) && p.Reads[read].Partition.Equal(partition); read++ {
		switch side := p.Reads[read].Sort.sideOf(entry.Get(keys[1].Name)); {
		case side == 0:
			return read, true
		case (side == after) == p.Reverse:
			return read, false
		}
	}
	return read, false
}

func compareReads(a, b Read) int {
	aStart, _ := a.Sort.edges()
	bStart, _ := b.Sort.edges()
	return cmp.Or(item.Compare(a.Partition, b.Partition), aStart.compare(bStart))
}

// checkOrder is given sorted reads.
func (s *Statement) checkOrder(keys catalog.KeySchema, reads []Read) error {
	switch {
	case s.order == nil:
		return nil
	case s.Where == nil:
		return fault.Invalid("Must have WHERE clause in the statement when using ORDER BY clause.")
	case !reads[0].Partition.Exists():
		return fault.Invalid("Must have at least one non-optional hash key condition in WHERE clause when using ORDER BY clause.")
	}
	for _, term := range s.order {
		if len(term.path) > 1 || !keys.Has(term.path[0].Name) {
			return fault.Invalid("Attribute %s in ORDER BY clause must be part of the primary key", term.path.ColumnName())
		}
	}
	if !reads[0].Partition.Equal(reads[len(reads)-1].Partition) && s.order[0].path[0].Name != keys[0].Name {
		return fault.Invalid("Must have hash key in ORDER BY clause when more than one hash key condition specified in WHERE clause.")
	}
	return nil
}

// checkReads is given sorted reads.
func checkReads(keys catalog.KeySchema, reads []Read) error {
	for i := 1; i < len(reads); i++ {
		_, end := reads[i-1].Sort.edges()
		start, _ := reads[i].Sort.edges()
		if reads[i].Partition.Equal(reads[i-1].Partition) && start.compare(end) < 0 {
			return fault.Invalid("Overlapping conditions with range keys are not supported in where clause")
		}
	}
	if len(reads) > maxReads {
		return errTooManyReads
	}
	var err error
	for _, r := range reads {
		if r.Partition.Exists() {
			err = cmp.Or(err, keys.CheckValue(0, r.Partition))
		}
		for _, v := range r.Sort.Values {
			err = cmp.Or(err, keys.CheckValue(1, v))
		}
	}
	return err
}

func checkFilters(keys catalog.KeySchema, branches []branch) error {
	for _, b := range branches {
		for _, k := range slices.Backward(keys) {
			if names(expr.Join(expr.And, b.filter...), func(name string) bool { return name == k.Name }) {
				return fault.Invalid("Filter Expression can only contain non-primary key attributes: Primary key attribute: %s", k.Name)
			}
		}
	}
	return nil
}

// checkProjected refuses a read by key if the filter of every branch needs what the index lacks.
func checkProjected(t *catalog.Table, x *catalog.Index, branches []branch) (err error) {
	for _, b := range branches {
		if err = t.CheckFilter(x, expr.Join(expr.And, b.filter...).Attributes()); err == nil {
			break
		}
	}
	return err
}

// arrange puts sorted reads in the order that ORDER BY asks for.
func (s *Statement) arrange(keys catalog.KeySchema, p *Plan) {
	if s.order == nil {
		return
	}
	descending := func(k catalog.Key) bool { // a key with no direction of its own follows the other
		i := slices.IndexFunc(s.order, func(term sortTerm) bool { return term.path[0].Name == k.Name })
		return s.order[max(i, 0)].descending
	}
	p.Reverse = descending(keys[len(keys)-1])
	if p.Reverse {
		slices.Reverse(p.Reads)
	}
	slices.SortStableFunc(p.Reads, func(a, b Read) int {
		if descending(keys[0]) {
			a, b = b, a
		}
		return item.Compare(a.Partition, b.Partition)
	})
}
