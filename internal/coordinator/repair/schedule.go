package repair

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// pollInterval is how often a node looks for tables that are due for repair.
	pollInterval = time.Minute
	// minGraceInterval is the shortest interval to which a short grace period brings repairs.
	minGraceInterval = time.Hour
	// intervalsPerFull is how many of the configured intervals pass between full repairs of a table.
	intervalsPerFull = 7
	// maxScheduledRuns lets the repairs of some tables go on beside a long one of others.
	maxScheduledRuns = 4
	// maxRetryDelay is the longest wait between attempts at a table whose repair keeps failing.
	maxRetryDelay = time.Hour
)

// A scheduler is the state of RunSchedule.
type scheduler struct {
	*Repairer
	poll time.Duration
	runs chan struct{} // has an element for each that is running

	retriesMu sync.Mutex
	retries   map[row.TableID]retry
}

// A retry puts off the next attempt at a table.
type retry struct {
	delay time.Duration
	at    time.Time
}

// RunSchedule repairs the tables that fall to this node as they come due, until ctx ends.
// It keeps their marks in order even if the schedule is turned off.
func (r *Repairer) RunSchedule(ctx context.Context) {
	s := &scheduler{Repairer: r, poll: pollInterval, runs: make(chan struct{}, maxScheduledRuns), retries: map[row.TableID]retry{}}
	scheduled := r.cfg.Interval > 0
	if scheduled {
		s.poll = min(s.poll, r.cfg.Interval)
	}
	for wait.Sleep(ctx, s.poll) == nil {
		state := r.cluster.State()
		shared := state.Speaks(metadata.Level5)
		if state.Move != nil && !shared || r.checkFit() != nil {
			continue
		}
		if err := r.cluster.Update(ctx, r.tidyMarks); err != nil {
			r.cfg.Logger.Debug("repair marks not updated", "error", err)
		}
		switch {
		case !scheduled:
		case shared:
			s.startDue()
		default:
			r.repairAllDue(ctx)
		}
	}
}

// tidyMarks starts the clock of each table that has no mark, takes back marks that are in the
// future before the time catches up with them, and deletes the records that nothing needs.
func (r *Repairer) tidyMarks(state *metadata.State) (metadata.Change, error) {
	var change metadata.Change
	needed := map[string]bool{}
	for _, table := range state.Schema.Tables() {
		needed[table.Storage.String()] = true
		stored := storedMark(state, table)
		if stored.partial.started != 0 {
			needed[stored.partial.left.String()] = true
		}
		wanted := trustedMark(state, table, r.now())
		if stored.started == 0 {
			wanted = mark{started: r.now(), covered: coveredAll}
		}
		if wanted != stored && r.owns(state, table) {
			change.Records = append(change.Records, wanted.record(state, table))
		}
	}
	for _, kind := range []string{markKind, leftKind} {
		for name := range state.Records(kind) {
			if !needed[name] {
				change.Records = append(change.Records, metadata.Record{Kind: kind, Name: name})
			}
		}
	}
	return change, nil
}

// owns reports whether the schedule of a table falls to this node. Nodes that disagree on who is
// alive may both think so, which only wastes work. Even a table with one copy is repaired,
// to retire the Paxos rounds of proposers on other nodes.
func (r *Repairer) owns(state *metadata.State, table *schema.Table) bool {
	if len(state.Nodes) == 1 || state.Placement(table.Keyspace) == nil {
		return false
	}
	fit := func(n *metadata.Node) bool { return n.Status == metadata.Normal && r.cluster.FitForDuty(n.ID) }
	if state.Speaks(metadata.Level5) {
		// One node has them all, so that tables share a repair. It only hands out the work.
		first := slices.IndexFunc(state.Nodes, fit)
		return first >= 0 && state.Nodes[first].ID == r.cluster.Self()
	}
	candidates := slices.DeleteFunc(slices.Clone(state.Nodes), func(n *metadata.Node) bool { return !fit(n) })
	if len(candidates) == 0 {
		return false
	}
	owner := candidates[xxhash.Sum64(table.Storage[:])%uint64(len(candidates))]
	return owner.ID == r.cluster.Self()
}

func (r *Repairer) intervalOf(table *schema.Table) time.Duration {
	grace := time.Duration(table.Options.GCGraceSeconds) * time.Second
	return min(r.cfg.Interval, max(grace/2, minGraceInterval))
}

// startDue starts the repair of the tables whose time has come, and of those that have ranges left
// which can now be covered. Tables that are nearly due come along, so that in time all share one repair.
func (s *scheduler) startDue() {
	state, now := s.cluster.State(), s.cluster.Now()
	s.forgetRetries(state)
	obstacles := s.obstaclesIn(state)
	changed, full := Request{}, Request{Full: true}
	anyDue := false
	for _, table := range state.Schema.Tables() {
		m := trustedMark(state, table, now.Unix())
		if m.started == 0 || !s.owns(state, table) || s.occupied(table.Storage) || s.putOff(table.Storage) {
			continue
		}
		age, interval := now.Sub(time.Unix(m.started, 0)), s.intervalOf(table)
		left := m.left(state)
		due := age >= interval || len(left) > 0 && !obstacles(table, left).total
		if due {
			anyDue = true
		}
		switch {
		case !due && age < interval-interval/4:
		case now.Sub(time.Unix(m.verified, 0))/intervalsPerFull >= s.cfg.Interval:
			full.Tables = append(full.Tables, table)
		default:
			changed.Tables = append(changed.Tables, table)
		}
	}
	if anyDue {
		s.start(changed)
		s.start(full)
	}
}

func (s *scheduler) start(request Request) {
	if len(request.Tables) == 0 {
		return
	}
	select {
	case s.runs <- struct{}{}:
	default:
		return
	}
	s.cfg.Tasks.Go(func(ctx context.Context) {
		defer func() { <-s.runs }()
		var tables []Progress
		err := panics.Survive(s.cfg.Logger, func() (err error) {
			tables, err = s.Repair(ctx, request)
			return err
		})
		if ctx.Err() != nil {
			return
		}
		s.noteAttempt(request.Tables, err)
		if err != nil {
			s.cfg.Logger.Warn("a scheduled repair is unfinished, and will be taken up again", "error", err)
			return
		}
		var streamed uint64
		for _, progress := range tables {
			streamed += progress.StreamedBytes
		}
		s.cfg.Logger.Info("repaired", "tables", len(tables), "full", request.Full, "streamed_bytes", streamed)
	})
}

// noteAttempt doubles the wait of each table that a repair has not finished.
func (s *scheduler) noteAttempt(tables []*schema.Table, failure error) {
	state, now := s.cluster.State(), s.cluster.Now()
	s.retriesMu.Lock()
	defer s.retriesMu.Unlock()
	for _, table := range tables {
		m := trustedMark(state, table, now.Unix())
		finished := m.covered == coveredAll && now.Sub(time.Unix(m.started, 0)) < s.intervalOf(table)
		if failure == nil || finished {
			delete(s.retries, table.Storage)
			continue
		}
		delay := min(max(2*s.retries[table.Storage].delay, s.poll/2), maxRetryDelay, s.cfg.Interval)
		s.retries[table.Storage] = retry{delay: delay, at: time.Now().Add(delay)}
	}
}

func (s *scheduler) putOff(table row.TableID) bool {
	s.retriesMu.Lock()
	defer s.retriesMu.Unlock()
	return time.Now().Before(s.retries[table].at)
}

// forgetRetries drops those of tables that are gone.
func (s *scheduler) forgetRetries(state *metadata.State) {
	s.retriesMu.Lock()
	defer s.retriesMu.Unlock()
	for table := range s.retries {
		if state.Schema.Stored(table) == nil {
			delete(s.retries, table)
		}
	}
}
