package store

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/row"
)

// attemptMarker begins the clustering of a ledger's row.
const attemptMarker = 0x40

const (
	// transactionLifetime is how long a transaction has before anyone may abort it.
	transactionLifetime = 10 * time.Second
	// commitGrace is how much longer it may commit, if nobody has. It must end long before an abort's verdict expires.
	commitGrace = time.Minute
	// verdictLifetime is how long the ledger remembers a transaction that has
	// ended. It is AWS's lifetime of a ClientRequestToken.
	verdictLifetime = 10 * time.Minute
)

// An attempt is one try at a transaction. The ledger has a partition for each
// token, in which a row decides each attempt, and at most one commits.
type attempt struct {
	token    []byte
	id       [16]byte
	deadline time.Time
}

func (a attempt) append(dst []byte) []byte {
	return binary.AppendVarint(append(codec.AppendBytes(dst, a.token), a.id[:]...), a.deadline.UnixMicro())
}

func readAttempt(r *codec.Reader) attempt {
	return attempt{token: r.Bytes(), id: r.ID(), deadline: time.UnixMicro(r.Varint())}
}

// abandoned reports whether the attempt is past its deadline, or has one that only a wrong clock can have set.
func (a attempt) abandoned(now time.Time) bool {
	return now.After(a.deadline) || a.deadline.Sub(now) > 2*transactionLifetime
}

func (a attempt) place() place {
	return place{catalog.LedgerID(), row.AppendKey(nil, a.token), append(append([]byte{attemptMarker}, a.id[:]...), row.At)}
}

// A verdict is the first byte of a ledger row. A commit's is followed by the request's digest.
type verdict byte

const (
	undecided verdict = iota
	committed
	aborted
)

// A status is what a token's partition says about one attempt.
type status struct {
	clustering []byte
	verdict    verdict
	digest     []byte // of the attempt that committed, if any has
}

func (r *status) read(clustering, value []byte) bool {
	if bytes.Equal(clustering, r.clustering) {
		r.verdict = verdict(value[0])
	}
	if verdict(value[0]) == committed {
		r.digest = bytes.Clone(value[1:])
	}
	return true
}

func (s *Store) lookUp(ctx context.Context, a attempt) (status, error) {
	p := a.place()
	r := status{clustering: p.clustering}
	err := s.readValues(ctx, &row.Query{Table: p.table, Key: p.key}, r.read)
	return r, err
}

// updateLedger runs a compare-and-set on an attempt's row, with its token's status in hand.
func (s *Store) updateLedger(ctx context.Context, a attempt, decide func(r *status, p place, timestamp int64) row.Mutation) (r status, err error) {
	p := a.place()
	err = s.agree(ctx, &row.Query{Table: p.table, Key: p.key}, nil, untilApplied, func(current row.Iterator, timestamp int64) (row.Mutation, error) {
		r = status{clustering: p.clustering}
		if err := eachValue(current, s.now().Unix(), r.read); err != nil {
			return nil, err
		}
		return decide(&r, p, timestamp), nil
	})
	return r, err
}

func (s *Store) expiringVerdict(p place, value []byte, timestamp int64) row.Update {
	return p.update(row.NewCell(valueColumn, value, timestamp, int64(verdictLifetime/time.Second), s.now().Unix()))
}

func encodeCommit(digest []byte) []byte { return append([]byte{byte(committed)}, digest...) }

// commit decides for the attempt unless it is decided, late, or beaten to its
// token. The verdict stays, and the outbox holds finish, until every item is done.
func (s *Store) commit(ctx context.Context, a attempt, digest, finish []byte) (status, *handoff.Message, error) {
	s.gate.Enter()
	defer s.gate.Exit()
	var message *handoff.Message
	r, err := s.updateLedger(ctx, a, func(r *status, p place, timestamp int64) row.Mutation {
		message = nil
		if r.verdict != undecided || r.digest != nil || s.now().After(a.deadline.Add(commitGrace)) {
			return nil
		}
		r.verdict = committed
		message = p.message(timestamp, finish)
		return row.Mutation{p.update(s.cell(valueColumn, encodeCommit(digest), timestamp)), message.Post(catalog.OutboxID())}
	})
	return r, message, err
}

// abort decides against the attempt unless it is decided. The verdict may
// expire, because by then the deadline and its grace forbid a commit.
func (s *Store) abort(ctx context.Context, a attempt) (status, error) {
	return s.updateLedger(ctx, a, func(r *status, p place, timestamp int64) row.Mutation {
		if r.verdict != undecided {
			return nil
		}
		r.verdict = aborted
		return row.Mutation{s.expiringVerdict(p, []byte{byte(aborted)}, timestamp)}
	})
}

// expireCommit lets the verdict of a commit expire, now that no intent refers to it. That
// decides nothing, so it is a plain write, just above the commit that posted the message.
func (s *Store) expireCommit(ctx context.Context, d *handoff.Delivery, a attempt, digest []byte) {
	d.Write(ctx, s.expiringVerdict(a.place(), encodeCommit(digest), d.Version+1))
}

// verdictOf asks the ledger about an attempt, and aborts one that was abandoned.
func (s *Store) verdictOf(ctx context.Context, a attempt) (verdict, error) {
	r, err := s.lookUp(ctx, a)
	if err == nil && r.verdict == undecided && a.abandoned(s.now()) {
		r, err = s.abort(ctx, a)
	}
	return r.verdict, err
}
