//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/internal/wait"
)

// followRest is the pause between two readings of a stream or index that is behind.
const followRest = 100 * time.Millisecond

// errWrong marks a reply that breaks a promise, which no waiting mends.
var errWrong = errors.New("wrong reply")

// A version is an item as one write left it.
type version struct {
	key string
	n   int
}

// A history is the writes that streams and indexes must show.
type history struct {
	mu       sync.Mutex
	versions map[version]bool
	latest   map[string]int
	err      error
}

func newHistory() *history { return &history{versions: map[version]bool{}, latest: map[string]int{}} }

// add records an acknowledged write.
func (h *history) add(v version) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.versions[v] {
		h.err = fmt.Errorf("%w: two writes left item %s at %d", errWrong, v.key, v.n)
	}
	h.addStored(v)
}

// addStored records what the table holds, after the load.
func (h *history) addStored(v version) {
	h.versions[v] = true
	h.latest[v.key] = max(h.latest[v.key], v.n)
}

// progress is what readers have found.
type progress struct {
	all    bool
	waited bool // the first reading was not enough
}

// follow reads the table's stream and indexes until they show the history, or until the deadline.
func (t *trial) follow(tb table, stream string, h *history, deadline time.Time) (progress, error) {
	var readers []func() (bool, error)
	if tb.stream {
		r := &streamReader{trial: t, arn: stream, history: h, seen: map[version]bool{}, latest: map[string]int{}}
		defer r.close()
		readers = append(readers, r.read)
	}
	for i := range tb.indexes {
		conn := t.dynamo(i)
		defer conn.Close()
		readers = append(readers, func() (bool, error) { return readIndex(conn, indexName(i), h) })
	}
	found := make([]progress, len(readers))
	errs := wait.All(t.ctx, len(readers), func(i int) (err error) {
		found[i], err = t.poll(readers[i], deadline)
		return err
	})
	return progress{
		all:    !slices.ContainsFunc(found, func(p progress) bool { return !p.all }),
		waited: slices.ContainsFunc(found, func(p progress) bool { return p.waited }),
	}, errors.Join(errs...)
}

// poll repeats read until it has found all. An error counts only if it is wrong or the last.
func (t *trial) poll(read func() (all bool, err error), deadline time.Time) (p progress, err error) {
	for {
		p.all, err = read()
		if p.all || errors.Is(err, errWrong) {
			return p, err
		}
		p.waited = true
		if time.Now().After(deadline) || t.ctx.Err() != nil {
			return p, err
		}
		time.Sleep(followRest)
	}
}

// scan reads all of the table, or of an index, with further parameters of Scan.
func scan(conn *load.DynamoConn, parameters string, visit func(version)) error {
	start := ""
	for {
		var page struct {
			Items            []item
			LastEvaluatedKey json.RawMessage
		}
		body := fmt.Sprintf(`{"TableName":%q,"ProjectionExpression":"p, n",%s%s}`, tableName, parameters, start)
		if err := call(conn.Call, "Scan", body, &page); err != nil {
			return err
		}
		for _, it := range page.Items {
			visit(it.version())
		}
		if page.LastEvaluatedKey == nil {
			return nil
		}
		start = `,"ExclusiveStartKey":` + string(page.LastEvaluatedKey)
	}
}

// readIndex reports whether an index has every item, as last written.
func readIndex(conn *load.DynamoConn, name string, h *history) (bool, error) {
	entries := make(map[string]int, len(h.latest))
	var wrong error
	err := scan(conn, fmt.Sprintf(`"IndexName":%q`, name), func(v version) {
		if _, twice := entries[v.key]; twice {
			wrong = fmt.Errorf("%w: %s has item %s twice", errWrong, name, v.key)
		}
		entries[v.key] = v.n
	})
	if err != nil || wrong != nil {
		return false, errors.Join(err, wrong)
	}
	for key, want := range h.latest {
		got, found := entries[key]
		if !found || got < want {
			return false, nil
		}
	}
	return true, nil
}

// A streamReader reads all shards side by side, and checks that each write comes once and in order.
type streamReader struct {
	trial   *trial
	arn     string
	history *history
	shards  []*shard

	mu     sync.Mutex
	seen   map[version]bool
	latest map[string]int
	found  int // of the history's versions
}

type shard struct {
	conn         *load.DynamoConn
	id, iterator string
}

func (r *streamReader) close() {
	for _, s := range r.shards {
		s.conn.Close()
	}
}

func (r *streamReader) listShards() error {
	conn := r.trial.dynamo(0)
	defer conn.Close()
	var reply struct {
		StreamDescription struct{ Shards []struct{ ShardID string } }
	}
	if err := call(conn.CallStreams, "DescribeStream", fmt.Sprintf(`{"StreamArn":%q}`, r.arn), &reply); err != nil {
		return err
	}
	for i, s := range reply.StreamDescription.Shards {
		r.shards = append(r.shards, &shard{conn: r.trial.dynamo(i), id: s.ShardID})
	}
	return nil
}

// read goes on to the end of each shard, and reports whether the whole history has come.
func (r *streamReader) read() (bool, error) {
	if r.shards == nil {
		if err := r.listShards(); err != nil {
			return false, err
		}
	}
	errs := wait.All(r.trial.ctx, len(r.shards), func(i int) error { return r.readShard(r.shards[i]) })
	err := errors.Join(errs...)
	return err == nil && r.found == len(r.history.versions), err
}

func (r *streamReader) readShard(s *shard) error {
	if s.iterator == "" {
		var reply struct{ ShardIterator string }
		body := fmt.Sprintf(`{"StreamArn":%q,"ShardId":%q,"ShardIteratorType":"TRIM_HORIZON"}`, r.arn, s.id)
		if err := call(s.conn.CallStreams, "GetShardIterator", body, &reply); err != nil {
			return err
		}
		s.iterator = reply.ShardIterator
	}
	for {
		var page struct {
			Records           []struct{ Dynamodb struct{ NewImage item } }
			NextShardIterator string
		}
		if err := call(s.conn.CallStreams, "GetRecords", fmt.Sprintf(`{"ShardIterator":%q}`, s.iterator), &page); err != nil {
			return err
		}
		s.iterator = page.NextShardIterator
		for _, record := range page.Records {
			if err := r.take(record.Dynamodb.NewImage.version()); err != nil {
				return err
			}
		}
		if len(page.Records) == 0 {
			return nil
		}
	}
}

func (r *streamReader) take(v version) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.seen[v] {
		return fmt.Errorf("%w: the stream has write %d of item %s twice", errWrong, v.n, v.key)
	}
	r.seen[v] = true
	if !r.history.versions[v] {
		return nil // a write that failed may take effect at any time
	}
	if v.n < r.latest[v.key] {
		return fmt.Errorf("%w: the stream has write %d of item %s after write %d", errWrong, v.n, v.key, r.latest[v.key])
	}
	r.latest[v.key] = v.n
	r.found++
	return nil
}
