package cql

import (
	"crypto/md5" //nolint:gosec // Ids are Cassandra's MD5 digests; put guards against collisions.
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/persistent"
)

type digest = [md5.Size]byte

// prepared is a statement that clients run by its id. When its tables change,
// it is replaced by one that has been planned again.
type prepared struct {
	plan
	id, columnsID digest
	// pinnedID is id followed by a digest of the signature.
	pinnedID []byte
	history
	usedAt atomic.Uint64 // the cache's count of generations at the last use
}

// size estimates the memory that p holds: a plan is a small multiple of its text.
func (p *prepared) size() int { return 2048 + 8*len(p.text) }

// prepare plans a statement and remembers it.
func (s *Server) prepare(text, keyspace string) (*prepared, error) {
	// A statement that names all in full has the same id in every keyspace:
	// drivers prepare it again on any connection and expect no change.
	p, err := s.newPrepared(text, "")
	if keyspace != "" && (err != nil || p.defaultsToKeyspace) {
		p, err = s.newPrepared(text, keyspace)
	}
	if err != nil {
		return nil, err
	}
	return p, s.prepared.put(p)
}

//nolint:gosec // See the import.
func (s *Server) newPrepared(text, keyspace string) (*prepared, error) {
	planned, err := s.plan(text, keyspace)
	if err != nil {
		return nil, err
	}
	columns := protocol.AppendMetadata(nil, protocol.V5, &protocol.Metadata{Columns: planned.Columns})
	p := &prepared{plan: *planned, id: md5.Sum([]byte(keyspace + text)), columnsID: md5.Sum(columns)}
	signature := md5.Sum(p.appendSignature(columns))
	p.pinnedID = slices.Concat(p.id[:], signature[:])
	return p, nil
}

// appendSignature adds the rest of p's signature to its result's columns: its variables and its tables' columns.
func (p *plan) appendSignature(columns []byte) []byte {
	signature := protocol.AppendVariables(columns, protocol.V5, p.variables, p.PartitionKey)
	for _, t := range slices.Concat(p.Reads, p.Writes) {
		for _, c := range t.Columns {
			signature = protocol.AppendString(signature, c.Name)
		}
	}
	return signature
}

// findPrepared returns the statement with this id, pinned or not, planned for today's schema.
func (s *Server) findPrepared(id []byte) (*prepared, error) {
	old := s.prepared.get(id)
	if old == nil {
		return nil, unprepared(id)
	}
	if old.holdsFor(s.Env.Cluster.State().Schema) {
		return old, nil
	}
	// If the statement no longer plans, the client must prepare it again, and so learns why.
	p, err := s.newPrepared(old.text, old.keyspace)
	if err != nil || s.prepared.put(p) != nil {
		return nil, unprepared(id)
	}
	return p, nil
}

func unprepared(id []byte) error {
	return &cqlerr.Error{
		Code: cqlerr.CodeUnprepared, ID: slices.Clone(id),
		Message: fmt.Sprintf("Prepared query with ID %x not found (either the query was not prepared on this host, "+
			"its table has changed, or too many queries were prepared and it has been evicted from the cache)", id),
	}
}

// preparedCache holds prepared statements up to a size. Every EXECUTE reads it,
// so a hit only stamps its statement; eviction compares the stamps of a few.
type preparedCache struct {
	limit int

	// These are written under mu, and read without it.
	published   atomic.Pointer[persistent.Map[digest, *prepared]]
	generations atomic.Uint64

	mu   sync.Mutex
	byID map[digest]*prepared // what is published, in random order
	size int
	// forgot is set once clients may hold statements that the cache does not: after a restart or an eviction.
	forgot bool
}

func (c *preparedCache) snapshot() (statements persistent.Map[digest, *prepared]) {
	if published := c.published.Load(); published != nil {
		return *published
	}
	return statements
}

func (c *preparedCache) get(id []byte) *prepared {
	if len(id) != md5.Size && len(id) != 2*md5.Size {
		return nil
	}
	p, now := c.snapshot().Get(digest(id)), c.generations.Load()
	if p != nil && p.usedAt.Load() < now { // a store on each request would make cores contend
		p.usedAt.Store(now)
	}
	return p
}

// put adds p, which no other goroutine has seen, or replaces its earlier plan.
func (c *preparedCache) put(p *prepared) error {
	if p.size() > c.limit {
		return cqlerr.Invalid("Prepared statement of size %d bytes is larger than allowed maximum of %d", len(p.text), c.limit/8)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	p.history = history{generation: c.generations.Add(1), incomplete: c.forgot}
	if old := c.byID[p.id]; old != nil {
		if old.text != p.text {
			return cqlerr.Invalid("Another prepared statement has the same id, %x: change this one's text", p.id)
		}
		p.succeed(old)
		c.remove(old)
	}
	statements := c.snapshot()
	for c.size+p.size() > c.limit {
		statements = statements.Without(c.evict())
	}
	if c.byID == nil {
		c.byID = map[digest]*prepared{}
	}
	p.usedAt.Store(c.generations.Load())
	c.byID[p.id] = p
	c.size += p.size()
	c.published.Store(new(statements.With(p.id, p)))
	return nil
}

// evictionSample is how many statements are compared to choose one to evict.
const evictionSample = 8

// evict removes the least recently used of a few statements, and returns its id. A map's iteration starts at random.
func (c *preparedCache) evict() digest {
	var oldest *prepared
	sampled := 0
	for _, p := range c.byID {
		if oldest == nil || p.usedAt.Load() < oldest.usedAt.Load() {
			oldest = p
		}
		sampled++
		if sampled == evictionSample {
			break
		}
	}
	c.remove(oldest)
	c.forgot = true
	return oldest.id
}

func (c *preparedCache) remove(p *prepared) {
	delete(c.byID, p.id)
	c.size -= p.size()
}
