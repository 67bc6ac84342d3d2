package query

import (
	"bytes"
	"slices"
	"sync"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/where"
	"github.com/anillodb/anillo/internal/row"
)

// An execution is one run of a plan: one page.
type execution struct {
	buffers
	progress
}

// progress is what an execution forgets after each request.
type progress struct {
	plan *plan
	req  *statement.Request
	res  *statement.Result

	query                 row.Query
	pending               coordinator.PendingRead // of a suspended execution
	from                  position                // where the last page ended; zero on the first
	limit, partitionLimit int
	pageEnd               int     // the value of returned that fills the page
	group                 *group  // if the plan aggregates
	sorter                *sorter // if it sorts

	// What the rows in hand, the result so far, and a group hold.
	rowClaim, resultClaim, groupClaim budget.Claim

	static, row *row.Row // of the partition being read; either may be nil
	returned    int      // result rows, counting earlier pages
	inPartition int      // how many of them came from this partition
	scanned     int      // partitions and rows looked at
	liveRows    int      // looked at by the current read
	done        bool
	warned      bool // of tombstones
}

// buffers are what an execution keeps from one request to the next.
type buffers struct {
	reader           row.Reader
	keys             []row.Key
	slices           []row.Slice
	filters          []where.Filter
	paths            []pathRange // one for each of the selection's parts
	key              row.Key     // of the partition being read
	keyValues        [][]byte
	clusteringValues [][]byte
	inputs           [][]byte
	wanted           func(row.ColumnID, []byte, int) bool // execution.wants, made once
}

// An execution whose buffers have grown beyond these is not reused.
const (
	maxPooledRowBytes = 64 << 10
	maxPooledKeys     = 1024
)

var executions = sync.Pool{New: func() any {
	x := new(execution)
	x.wanted = x.wants
	return x
}}

// Execute answers one page.
func (p *plan) Execute(req *statement.Request, res *statement.Result) error {
	x := executions.Get().(*execution)
	x.plan, x.req, x.res = p, req, res
	x.rowClaim, x.resultClaim, x.groupClaim = req.Memory.Claim(), req.Memory.Claim(), req.Memory.Claim()
	err := x.run()
	if res.Rest == nil {
		x.release()
	}
	return err
}

func (x *execution) release() {
	x.req.Inputs = nil
	if x.rowClaim.Bytes() > maxPooledRowBytes || cap(x.keys)+cap(x.slices) > maxPooledKeys {
		return
	}
	x.progress = progress{}
	executions.Put(x)
}

func (x *execution) run() error {
	if err := x.bindLimits(); err != nil {
		return err
	}
	if err := x.bindRows(); err != nil {
		return err
	}
	x.res.Columns = x.plan.Columns
	if x.plan.Costly != nil && x.from.key == nil {
		x.plan.env.Tracker.CountQuery(x.plan.Costly)
	}
	if x.plan.aggregates {
		x.group = newGroup(x.plan.selection)
		x.warnOfWideAggregate()
	}
	read := x.readKeys
	if x.plan.where.IsKeyRange() {
		read = x.readRange
	}
	if err := read(); err != nil || x.res.Rest != nil {
		return err
	}
	return x.endPage()
}

// endPage gives the rows that wait for all the others to have been read.
func (x *execution) endPage() error {
	// Without GROUP BY an aggregate gives one row, even of no rows.
	if x.plan.aggregates && x.plan.grouping == nil {
		x.pageEnd = unlimited
		if err := x.emitGroup(nil); err != nil {
			return err
		}
	}
	if x.sorter != nil {
		return x.sorter.writeTo(x.res, &x.resultClaim)
	}
	return nil
}

func (x *execution) bindLimits() (err error) {
	p, req := x.plan, x.req
	if x.limit, err = evalLimit(req, p.limit); err != nil {
		return err
	}
	if x.partitionLimit, err = evalLimit(req, p.partitionLimit); err != nil {
		return err
	}
	if p.distinct {
		x.partitionLimit = 1
	}
	x.pageEnd = unlimited
	if p.sorting != nil {
		x.sorter, x.limit = &sorter{limit: x.limit, claim: req.Memory.Claim()}, unlimited
		if p.sorting.nearest != nil {
			return p.sorting.checkNearest(req, x.sorter.limit)
		}
		x.partitionLimit = min(x.partitionLimit, x.sorter.limit) // each partition is read in the wanted order
		return nil
	}
	if len(req.PagingState) > 0 {
		if x.from, err = decodePosition(req.PagingState); err != nil {
			return err
		}
		x.returned, x.done = x.from.returned, x.from.returned >= x.limit
	}
	if req.PageSize > 0 {
		x.pageEnd = x.returned + req.PageSize
	}
	return nil
}

// bindRows works out what to read of each partition.
func (x *execution) bindRows() (err error) {
	p, req := x.plan, x.req
	x.query = row.Query{Table: p.table.Storage, Reverse: p.reverse, Now: req.Now, Point: !p.Scans, Memory: req.Memory}
	if p.where.HasClustering() {
		if x.slices, err = p.where.Slices(req, x.slices[:0]); err != nil {
			return err
		}
		x.query.Slices, x.done = x.slices, x.done || len(x.slices) == 0
	}
	if x.filters, err = p.where.Filters(req, x.filters[:0]); err != nil {
		return err
	}
	if p.where.UsesIndex() && (p.where.IsKeyRange() || !req.Consistency.IsSerial()) {
		lookups, err := p.where.Lookups(req)
		if err != nil {
			return err
		}
		x.query.Lookup = p.env.Coordinator.Narrowest(req.Context, lookups)
	}
	x.paths = x.paths[:0]
	for _, part := range p.selection.parts {
		paths, err := part.paths(req)
		if err != nil {
			return err
		}
		x.paths = append(x.paths, paths)
	}
	x.inputs = slices.Grow(x.inputs[:0], len(p.selection.inputs))[:len(p.selection.inputs)]
	req.Inputs = x.inputs
	return nil
}

func (x *execution) warnOfWideAggregate() {
	clause := x.plan.where
	switch {
	case clause.IsKeyRange():
		x.req.Warn("Aggregation query used without partition key")
	case clause.KeyIn():
		x.req.Warn("Aggregation query used on multiple partition keys (IN restriction)")
	}
}

func (x *execution) readKeys() (err error) {
	if x.keys, err = x.plan.where.Keys(x.req, x.keys[:0]); err != nil {
		return err
	}
	keys := x.keys
	switch {
	case len(keys) == 0 || x.done:
		return nil
	case len(keys) > 1 && x.req.Consistency.IsSerial() && !x.paged():
		return cqlerr.Invalid("SERIAL/LOCAL_SERIAL consistency may only be requested for one partition at a time")
	case x.sorter != nil && x.plan.sorting.nearest == nil && x.req.PageSize > 0:
		return errPagedSort()
	}
	if x.from.key != nil {
		i := slices.IndexFunc(keys, func(key row.Key) bool { return bytes.Equal(key, x.from.key) })
		if i < 0 {
			return errPagingState()
		}
		keys = keys[i:]
		x.query.Resume = x.from.clustering
		if len(x.from.clustering) == 0 {
			keys = keys[1:]
		}
	}
	if len(keys) > 1 && !x.plan.virtual && len(x.plan.env.Cluster.State().Nodes) > 1 {
		return x.readTogether(keys)
	}
	if len(keys) == 1 && !x.plan.virtual && x.req.MayPend {
		return x.readOrSuspend(keys[0])
	}
	return x.readInTurn(keys)
}

func (x *execution) readRange() error {
	keys, err := x.plan.where.KeyRange(x.req)
	if err != nil {
		return err
	}
	if x.req.Consistency.IsSerial() && x.from.key == nil && !x.plan.virtual {
		x.req.Warn("%s is linearizable only for a partition that the query names: this scan is an ordinary quorum read", x.req.Consistency)
	}
	from := x.from
	switch {
	case from.key == nil:
	case !keys.Contains(from.key):
		return errPagingState()
	case len(from.clustering) == 0:
		keys.Start = from.key.Next()
	default:
		keys.Start, x.query.Resume = from.key, from.clustering
	}
	x.query.Range = keys
	if keys.Empty() {
		return nil
	}
	return x.read()
}

// paged reports whether Cassandra would run the query page by page. It then reads the partitions
// of an IN list one at a time, and so allows a serial level, which holds for each on its own.
func (x *execution) paged() bool {
	return x.plan.aggregates || x.req.PageSize > 0 && x.limit > x.req.PageSize
}

// emit makes a result row of the current inputs. If that fills the page, the next
// one starts after the given clustering, or with nil after the partition.
func (x *execution) emit(after []byte) error {
	x.returned++
	x.inPartition++
	if x.sorter != nil {
		return x.sorter.take(x.plan, x.req, &x.resultClaim)
	}
	if err := x.plan.selection.write(x.req, x.res, &x.resultClaim); err != nil {
		return err
	}
	switch {
	case x.returned >= x.limit:
		x.done = true
	case x.returned >= x.pageEnd || x.pageEnd != unlimited && len(x.res.Rows) >= maxPageBytes:
		if x.inPartition >= x.partitionLimit {
			after = nil
		}
		end := position{key: x.key, clustering: after, returned: x.returned, inPartition: x.inPartition}
		x.res.PagingState, x.done = end.encode(), true
	}
	return nil
}
