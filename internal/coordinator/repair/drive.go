package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/wait"
)

// A driver repairs one range of many tables. They share each request to a replica, until one is found to differ.
type driver struct {
	*Syncer
	*rpc.Assignment
	outcomes []rpc.Outcome
}

// A tablePass is a pass over the data or the Paxos state of one of a driver's tables.
type tablePass struct {
	*pass
	baseline replica.RepairID
	outcome  *rpc.Outcome
	hashes   [][]replica.Hash // each node's, of the children of the range
}

func (r *Repairer) drive(ctx context.Context, a *rpc.Assignment) []rpc.Outcome {
	d := &driver{Syncer: r.NewSyncer(a.Epoch, a.Nodes, a.Nodes), Assignment: a, outcomes: make([]rpc.Outcome, len(a.Tables))}
	d.incremental = true
	err := panics.Survive(r.cfg.Logger, func() error { return d.repair(ctx) })
	for i := range d.outcomes {
		d.outcomes[i].Err = cmp.Or(d.outcomes[i].Err, err)
	}
	return d.outcomes
}

// repair returns an error only if it concerns all tables.
func (d *driver) repair(ctx context.Context) error {
	if err := d.repairer.checkFit(); err != nil {
		return err
	}
	if !d.Partial {
		// Paxos state is compared in full: each repair deletes what the last one has left of it.
		if err := d.syncAll(ctx, d.roundsPasses(), d.retire); err != nil {
			return err
		}
	}
	return d.syncAll(ctx, d.dataPasses(), nil)
}

func (d *driver) roundsPasses() (passes []*tablePass) {
	for i, table := range d.Tables {
		passes = append(passes, &tablePass{pass: d.rounds(table), outcome: &d.outcomes[i]})
	}
	return passes
}

func (d *driver) retire(ctx context.Context, p *pass) error { return p.retire(ctx, d.Span, d.Floor) }

func (d *driver) dataPasses() (passes []*tablePass) {
	state := d.repairer.cluster.State()
	for i, id := range d.Tables {
		table := state.Schema.Stored(id)
		if table == nil {
			continue
		}
		p := &tablePass{pass: d.data(id, d.Span), outcome: &d.outcomes[i]}
		if !d.Full {
			m := trustedMark(state, table, p.now)
			p.baseline = m.baselineOf(state, d.Span)
		}
		// An only copy is read for its checksums. A lone node has no marks to say when that is due.
		verify := d.Full || p.baseline == 0 && len(state.Nodes) > 1
		if len(d.nodes) > 1 || verify {
			passes = append(passes, p)
		}
	}
	return passes
}

// syncAll makes the nodes agree on each pass. If then is not nil, it follows each that is not empty.
func (d *driver) syncAll(ctx context.Context, passes []*tablePass, then func(context.Context, *pass) error) error {
	passes, err := d.survey(ctx, passes)
	if err != nil {
		return err
	}
	passes, err = d.hashRange(ctx, passes)
	if err != nil {
		return err
	}
	for _, p := range passes {
		before := d.streamed
		err := p.descend(ctx, d.Span, p.hashes)
		if err == nil && then != nil {
			err = then(ctx, p.pass)
		}
		p.outcome.Streamed += d.streamed - before
		if rpc.Silent(err) || errors.Is(err, rpc.ErrStale) {
			return err
		}
		p.outcome.Err = cmp.Or(p.outcome.Err, err)
	}
	return nil
}

// survey sets the timestamp from which each pass compares, and returns those that have anything so recent.
func (d *driver) survey(ctx context.Context, passes []*tablePass) (changed []*tablePass, err error) {
	if len(passes) == 0 {
		return nil, nil
	}
	baselines := make([]rpc.Baseline, len(passes))
	for i, p := range passes {
		baselines[i] = rpc.Baseline{Table: p.table, Repair: p.baseline}
	}
	payload := rpc.EncodeSurvey(d.Span, baselines)
	changes := make([][]replica.Changes, len(d.nodes))
	err = each(ctx, d.nodes, func(n int, node ring.NodeID) error {
		reply, err := d.call(ctx, node, rpc.VerbSurvey, payload)
		if err != nil {
			return err
		}
		changes[n], err = rpc.DecodeSurvey(reply, len(passes))
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, p := range passes {
		all := replica.Changes{Oldest: math.MaxInt64, Newest: math.MinInt64, Empty: true}
		for _, ofNode := range changes {
			all = all.Merge(ofNode[i])
		}
		p.since = all.Oldest
		if !all.Empty && all.Newest >= all.Oldest {
			changed = append(changed, p)
		}
	}
	return changed, nil
}

// hashRange sets the hashes of each pass, and returns those that every node could read and any has data for.
func (d *driver) hashRange(ctx context.Context, passes []*tablePass) (hashed []*tablePass, err error) {
	plain := make([]*pass, len(passes))
	for i, p := range passes {
		plain[i] = p.pass
	}
	answers := make([][]rpc.HashAnswer, len(d.nodes))
	err = each(ctx, d.nodes, func(n int, node ring.NodeID) (err error) {
		answers[n], err = d.hashSince(ctx, node, d.Span, plain)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, p := range passes {
		var fault error
		children := 0
		for _, ofNode := range answers {
			fault = cmp.Or(fault, ofNode[i].Err)
			children += len(ofNode[i].Hashes)
			p.hashes = append(p.hashes, ofNode[i].Hashes)
		}
		p.outcome.Err = cmp.Or(p.outcome.Err, fault)
		if fault == nil && children > 0 {
			hashed = append(hashed, p)
		}
	}
	return hashed, nil
}

// hashSince returns one node's hashes of the children of a span, for each of some passes.
func (s *Syncer) hashSince(ctx context.Context, node ring.NodeID, span replica.Span, passes []*pass) ([]rpc.HashAnswer, error) {
	requests := make([]replica.HashRequest, len(passes))
	for i, p := range passes {
		requests[i] = p.hashRequest(span)
	}
	whole := make([]rpc.HashAnswer, len(passes))
	for next := 0; next < len(passes); {
		reply, err := s.call(ctx, node, rpc.VerbHashSince, rpc.EncodeHashSince(requests[next:]))
		if err != nil {
			return nil, err
		}
		parts, pause, err := rpc.DecodeHashAnswers(reply)
		if err != nil || len(parts) == 0 || len(parts) > len(passes)-next {
			return nil, codec.ErrMalformed
		}
		for _, part := range parts {
			for _, h := range part.Hashes {
				whole[next].Hashes = replica.AddHash(whole[next].Hashes, h)
			}
			if part.Err != nil {
				whole[next].Err = fmt.Errorf("node %d: %w", node, part.Err)
			} else if part.More {
				requests[next].From = part.Next
				break
			}
			next++
		}
		if err := wait.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
	return whole, nil
}

func (p *pass) fetchSince(ctx context.Context, node ring.NodeID, request *rpc.ReadRequest) (rpc.ReadReply, error) {
	body, err := p.call(ctx, node, rpc.VerbFetchSince, rpc.EncodeFetchSince(request, p.since))
	if err != nil {
		return rpc.ReadReply{}, err
	}
	page, pause, err := rpc.DecodeFetched(body)
	if err != nil {
		return rpc.ReadReply{}, err
	}
	return rpc.ReadReply{From: node, Page: page}, wait.Sleep(ctx, pause)
}
