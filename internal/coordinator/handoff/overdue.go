package handoff

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// overdueInterval is how often a replica looks for overdue messages, while it holds any.
	overdueInterval = 250 * time.Millisecond
	// A message is overdue on its first live replica after overdueAfter, and on each other one
	// overdueStagger later than on the one before. So none waits to hear that another is down.
	overdueAfter   = time.Second
	overdueStagger = 500 * time.Millisecond
	// maxResendDoublings is how often overdueAfter doubles for a message that stays.
	maxResendDoublings = 3
	// maxResendBytes bounds the payloads that are read side by side, before there is room to send them.
	maxResendBytes = maxInFlightBytes / 4
)

// fullResend reports whether so many messages, of so many bytes, are all that is sent again at once.
func fullResend(count, size int) bool { return count >= maxRunEntries || size >= maxResendBytes }

// observe notes the posts and deletions that this replica applies.
func (o *Outbox) observe(u *row.Update) {
	var e row.Entry
	for rest := u.Entries; len(rest) > 0; {
		rest = e.Decode(rest)
		if !isMessageRow(e.Clustering) {
			continue
		}
		c, live := liveCell(&e)
		if !live {
			o.notes.forget(u.Key, e.Clustering)
		} else if !o.notes.add(u.Key, e.Clustering, len(c.Value)) {
			o.noted.Store(false)
			o.queue.rescan.Wake()
		}
	}
}

// scan notes the messages that this replica holds. Those for which there is no room it sends
// itself, so that notes that cannot be delivered hold up no others.
func (o *Outbox) scan(ctx context.Context) error {
	var failure error
	complete := true
	for q := (&row.Query{Table: o.table}); ; {
		var unnoted []*Message
		size := 0
		err := o.eachHeld(ctx, q, func(key row.Key, clustering, payload []byte) bool {
			if !o.notes.add(key, clustering, len(payload)) {
				unnoted = append(unnoted, messageAt(key, clustering))
				size += len(payload)
			}
			return !fullResend(len(unnoted), size)
		})
		if err != nil || len(unnoted) == 0 {
			o.noted.Store(complete && err == nil)
			return cmp.Or(err, failure)
		}
		complete = false
		o.queue.rescan.Wake()
		last := unnoted[len(unnoted)-1]
		q.Range.Start = last.Key
		q.Resume = last.clustering(last.Version, row.At)
		failure = cmp.Or(failure, o.resendAll(ctx, unnoted))
	}
}

// eachHeld visits messages of this replica's own.
func (o *Outbox) eachHeld(ctx context.Context, q *row.Query, visit func(key row.Key, clustering, payload []byte) bool) error {
	it, err := o.service.replica.Store().Read(ctx, q)
	if errors.Is(err, storage.ErrNoTable) {
		return nil
	}
	if err != nil {
		return err
	}
	defer it.Close()
	return eachMessageRow(ctx, it, visit)
}

// resendOverdue is the queue's deliverer. It marks no entry: a note goes when its message is deleted.
// Each note backs off by itself, so a failure does not end the pass.
func (o *Outbox) resendOverdue(ctx context.Context, _ ring.NodeID, run []entry) error {
	err := o.resendAll(ctx, o.notes.takeOverdue(run, o.overdue))
	if err != nil && !panics.Log(o.logger, err) {
		o.logger.Debug("overdue outbox messages cannot be read yet", "error", err)
	}
	return ctx.Err()
}

func (o *Outbox) overdue(n *note) bool {
	late := time.Since(n.since) - overdueAfter<<min(n.sent, maxResendDoublings)
	return late >= 0 && late >= time.Duration(o.rank(n.token))*overdueStagger
}

// rank returns how many live replicas of a token come before this node.
func (o *Outbox) rank(token int64) (rank int) {
	s := o.service
	state := s.cluster.State()
	table := state.Schema.Stored(o.table)
	if table == nil {
		return 0
	}
	for _, node := range state.Placement(table.Keyspace).For(token).Read {
		if node == s.self {
			break
		}
		if s.cluster.Alive(node) {
			rank++
		}
	}
	return rank
}

// resendAll starts the delivery of messages that lack their payloads, the subjects side by side.
func (o *Outbox) resendAll(ctx context.Context, messages []*Message) error {
	slices.SortFunc(messages, func(a, b *Message) int {
		return cmp.Or(compareSubjects(a, b), cmp.Compare(a.Version, b.Version))
	})
	var subjects [][]*Message
	for start, end := 0, 1; start < len(messages); end++ {
		if end == len(messages) || compareSubjects(messages[start], messages[end]) != 0 {
			subjects = append(subjects, messages[start:end])
			start = end
		}
	}
	return wait.Each(ctx, subjects, func(_ int, subject []*Message) error { return o.resendSubject(ctx, subject) })
}

func compareSubjects(a, b *Message) int {
	return cmp.Or(bytes.Compare(a.Key, b.Key), bytes.Compare(a.Subject, b.Subject))
}

// resendSubject sends those of one subject's messages that a quorum still has, and forgets the
// rest. This replica may have missed a deletion so long ago that the message would no longer
// be known for a duplicate.
func (o *Outbox) resendSubject(ctx context.Context, messages []*Message) error {
	first, last := messages[0], messages[len(messages)-1]
	unseen := make(map[int64]bool, len(messages))
	for _, m := range messages {
		unseen[m.Version] = true
	}
	var failure error
	err := o.Undelivered(ctx, last, first.Version-1, func(m *Message) bool {
		if unseen[m.Version] {
			delete(unseen, m.Version)
			_, failure = o.resend(ctx, m)
		}
		return failure == nil
	})
	err = cmp.Or(err, failure)
	if err != nil && !errors.Is(err, storage.ErrNoTable) {
		return err
	}
	for version := range unseen {
		o.notes.forget(first.Key, first.clustering(version, row.At))
	}
	return nil
}
