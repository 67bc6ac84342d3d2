package repair

import (
	"context"
	"errors"
	"iter"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

// Fence makes a replica that is asked anything from now on refuse the requests that are under way.
// The first feature level has no such change, and waits for them to time out.
func (r *Repairer) Fence(ctx context.Context) error {
	if !r.cluster.State().Speaks(metadata.Level2) {
		return wait.Sleep(ctx, r.cfg.RequestLifetime)
	}
	return r.cluster.Update(ctx, func(*metadata.State) (metadata.Change, error) { return metadata.Change{Fence: true}, nil })
}

// FinishRounds returns once every Paxos proposal on a table that was made before the call has been
// committed, or never can be. It needs every replica up, since one alone may hold such a proposal.
func (r *Repairer) FinishRounds(ctx context.Context, table row.TableID) error {
	// A fence disturbs requests, so it is not raised for an attempt that must fail.
	if err := r.eachRange(table, func(*Syncer, replica.Span) error { return nil }); err != nil {
		return err
	}
	if err := r.Fence(ctx); err != nil {
		return err
	}
	return r.eachRange(table, func(s *Syncer, span replica.Span) error { return r.retireRounds(ctx, s, table, span) })
}

// eachRange calls f for each range of a table, with a syncer of its replicas.
func (r *Repairer) eachRange(table row.TableID, f func(*Syncer, replica.Span) error) error {
	for covered := coveredNone; covered < coveredAll; {
		syncer, span, err := r.nextRange(table, covered)
		if errors.Is(err, errNodeLocal) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := f(syncer, span); err != nil {
			return err
		}
		covered = span.Last
	}
	return nil
}

// nextFloor returns a ballot below those of all rounds that are under way.
func (r *Repairer) nextFloor() replica.Ballot {
	return replica.Ballot(r.cluster.Now().Add(-margin).UnixMicro())
}

// retireRounds finishes the open Paxos rounds of a span, and deletes the old closed ones.
//
// The floor comes first, so that no acceptor takes another proposal below it. Then the
// acceptors' states are merged: otherwise one could be left with a superseded proposal, and
// nobody with what superseded it.
func (r *Repairer) retireRounds(ctx context.Context, s *Syncer, table row.TableID, span replica.Span) error {
	if len(s.nodes) == 0 {
		return nil
	}
	floor := r.nextFloor()
	if _, err := s.RaiseFloors(ctx, floor); err != nil {
		return err
	}
	rounds := s.rounds(table)
	if err := rounds.sync(ctx, span); err != nil {
		return err
	}
	return rounds.retire(ctx, span, floor)
}

// retire is the last step of retireRounds, for a pass over Paxos state. The nodes agree by now, so one can speak for all.
func (p *pass) retire(ctx context.Context, span replica.Span, floor replica.Ballot) error {
	table := replica.RoundsTable(p.table) // the function is its own inverse
	return p.scan(ctx, p.nodes[:1], span, func(page *rpc.MergedPage) error {
		var deletions []byte
		for subject, round := range roundsIn(table, page.Partitions) {
			if round.Open() {
				if err := p.repairer.cfg.FinishRound(ctx, &subject); err != nil {
					return err
				}
			} else if round.Highest() <= floor {
				deletions = row.AppendMutation(deletions, row.Mutation{subject.Forgotten(round.Highest(), p.now)})
			}
		}
		if len(deletions) == 0 {
			return nil
		}
		return each(ctx, p.nodes, func(_ int, node ring.NodeID) error {
			_, err := p.call(ctx, node, rpc.VerbApply, deletions)
			return err
		})
	})
}

// roundsIn decodes partitions of a table's Paxos state.
func roundsIn(table row.TableID, partitions []row.Update) iter.Seq2[replica.Subject, replica.Round] {
	return func(yield func(replica.Subject, replica.Round) bool) {
		for _, u := range partitions {
			var e row.Entry
			for rest := u.Entries; len(rest) > 0; {
				rest = e.Decode(rest)
				if e.Kind() != row.RowEntry {
					continue
				}
				if !yield(replica.SubjectOf(table, u.Key, e.Clustering), replica.DecodeRound(e.Body)) {
					return
				}
			}
		}
	}
}
