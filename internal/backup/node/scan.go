package node

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"sync"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/patch"
	"github.com/anillodb/anillo/internal/backup/sstables"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// scanPageBytes is the size of every page of a scan but the last.
	scanPageBytes = 512 << 10
	// maxScans is how many nodes can be reading one snapshot.
	maxScans = 1024
)

var errNoScan = errors.New("the snapshot has no such scan, or too many")

// A scanSpec selects some of a snapshot's table.
type scanSpec struct {
	// ID names the scan. It is all that a request for a later page has.
	ID   string        `json:"id"`
	Keys row.KeyRanges `json:"keys,omitzero"`
	// NewFiles leaves out the files that the parent backup lists.
	NewFiles bool `json:"new_files,omitzero"`
	// Oldest is the least timestamp that is wanted. A node lowers it to that of all that it has received since the parent.
	Oldest      int64 `json:"oldest,omitzero"`
	Now         int64 `json:"now,omitzero"`
	PurgeBefore int64 `json:"purge_before,omitzero"`
}

// read returns what a spec selects of a table.
func (s *Service) read(ctx context.Context, p *pinned, table row.TableID, spec scanSpec) row.Iterator {
	parent := p.parent.Load()
	var parts []sstables.Part
	for _, f := range p.Files[table] {
		listed := parent != nil && parent.files[s.fileName(f.Path)]
		if f.MaxTimestamp < spec.Oldest || spec.NewFiles && listed {
			continue
		}
		parts = append(parts, sstables.Part{Path: f.Path, Keys: keysOf(f).Intersect(spec.Keys)})
	}
	options := row.PurgeOptions{Now: spec.Now, Before: spec.PurgeBefore, Floor: row.Below(spec.Oldest)}
	return row.Purge(sstables.Read(ctx, p.fs, parts), options)
}

// A scan is a read of a snapshot that another node takes a page at a time.
type scan struct {
	mu       wait.Mutex
	rows     row.Iterator // nil once it is closed
	encoder  *patch.Encoder
	nextPage int64
}

// servePage answers with page req.From of a scan. Page 0 begins it, and has only its oldest timestamp.
func (s *Service) servePage(p *pinned, req backup.Request) ([]byte, error) {
	var spec scanSpec
	if err := json.Unmarshal(req.Data, &spec); err != nil {
		return nil, err
	}
	if req.From == 0 {
		return s.beginScan(p, req.Table, spec)
	}
	p.mu.Lock()
	found := p.scans[spec.ID]
	p.mu.Unlock()
	if found == nil {
		return nil, errNoScan
	}
	page, err := found.page(req.From)
	if err == nil && len(page) < scanPageBytes {
		p.mu.Lock()
		delete(p.scans, spec.ID)
		p.mu.Unlock()
		found.close()
	}
	return page, err
}

func (s *Service) beginScan(p *pinned, table row.TableID, spec scanSpec) ([]byte, error) {
	received := int64(math.MinInt64)
	if parent := p.parent.Load(); parent != nil {
		received = s.store.OldestSince(table, parent.position)
	}
	spec.Oldest = min(spec.Oldest, received)
	spec.Keys = row.Union(spec.Keys...)
	rows := s.read(p.ctx, p, table, spec)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil || len(p.scans) >= maxScans || p.scans[spec.ID] != nil {
		rows.Close()
		return nil, errNoScan
	}
	p.scans[spec.ID] = &scan{rows: rows, encoder: patch.NewEncoder(rows), nextPage: 1}
	return binary.AppendVarint(nil, spec.Oldest), nil
}

func (s *scan) page(number int64) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rows == nil || number != s.nextPage {
		return nil, errNoScan
	}
	s.nextPage++
	page, err := s.encoder.Next(scanPageBytes)
	return append([]byte(nil), page...), err
}

func (s *scan) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.rows != nil {
		s.rows.Close()
		s.rows = nil
	}
}

func (p *pinned) closeScans() {
	p.mu.Lock()
	scans := p.scans
	p.scans = nil
	p.mu.Unlock()
	for _, s := range scans {
		s.close()
	}
}

// scanPeer begins a scan of the snapshot of the node in req. It returns the rows, and the oldest timestamp that they may have.
func (s *Service) scanPeer(ctx context.Context, req backup.Request, spec scanSpec) (rows row.Iterator, oldest int64, err error) {
	req.Op = backup.OpScan
	req.From = 0
	spec.ID = backup.NewSessionID()
	req.Data, err = json.Marshal(spec)
	if err != nil {
		return nil, 0, err
	}
	answer, err := s.Do(ctx, req)
	if err != nil {
		return nil, 0, err
	}
	oldest, size := binary.Varint(answer)
	if size <= 0 {
		return nil, 0, errors.New("a node's answer to a scan is malformed")
	}
	req.Data, err = json.Marshal(scanSpec{ID: spec.ID})
	if err != nil {
		return nil, 0, err
	}
	return patch.Decode(s.fetchPages(ctx, req)), oldest, nil
}

// pages is the bytes of a scan. The next page is fetched while one is read.
type pages struct {
	fetched  chan []byte
	err      error // set before fetched is closed
	rest     []byte
	stop     context.CancelFunc
	fetching sync.WaitGroup
}

func (s *Service) fetchPages(ctx context.Context, req backup.Request) *pages {
	ctx, stop := context.WithCancel(ctx)
	p := &pages{fetched: make(chan []byte), stop: stop}
	p.fetching.Go(func() {
		defer close(p.fetched)
		p.err = panics.Survive(s.cfg.Logger, func() error { return p.fetch(ctx, s.Do, req) })
	})
	return p
}

// fetch returns io.EOF after the last page.
func (p *pages) fetch(ctx context.Context, call backup.Caller, req backup.Request) error {
	for {
		req.From++
		page, err := call(ctx, req)
		if err != nil {
			return err
		}
		select {
		case p.fetched <- page:
		case <-ctx.Done():
			return ctx.Err()
		}
		if len(page) < scanPageBytes {
			return io.EOF
		}
	}
}

func (p *pages) Read(into []byte) (int, error) {
	for len(p.rest) == 0 {
		page, more := <-p.fetched
		if !more {
			return 0, p.err
		}
		p.rest = page
	}
	n := copy(into, p.rest)
	p.rest = p.rest[n:]
	return n, nil
}

func (p *pages) Close() error {
	p.stop()
	p.fetching.Wait()
	return nil
}
