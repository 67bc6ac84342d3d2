package node

import (
	"context"
	"fmt"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/storage"
)

// verbBackup is clear of the coordinator's verbs in the same lane.
const verbBackup = transport.Bulk + 32

// scanTimeout is how long a peer has for a request that goes through a whole table.
const scanTimeout = 24 * time.Hour

// Do answers a request, or has the node that it names do so.
func (s *Service) Do(ctx context.Context, req backup.Request) ([]byte, error) {
	if req.Node == 0 || req.Node == s.cfg.Cluster.Self() {
		return s.serve(ctx, req)
	}
	timeout := backup.RequestTimeout
	switch req.Op {
	case backup.OpFlush, backup.OpSnapshot, backup.OpCount, backup.OpRecall, backup.OpTally, backup.OpCompare, backup.OpScan:
		timeout = scanTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	payload, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	m := transport.Message{To: req.Node, Verb: verbBackup, Epoch: s.cfg.Cluster.State().Epoch, Payload: payload}
	answer, err := s.cfg.Cluster.Transport().Call(ctx, m)
	if err != nil {
		return nil, fmt.Errorf("node %d: %w", req.Node, err)
	}
	return answer, nil
}

func (s *Service) servePeer(ctx context.Context, m transport.Request, buffer []byte) ([]byte, error) {
	var req backup.Request
	if err := json.Unmarshal(m.Payload, &req); err != nil {
		return nil, err
	}
	inline.Leave(ctx)
	answer, err := s.serve(ctx, req)
	return append(buffer, answer...), err
}

func (s *Service) serve(ctx context.Context, req backup.Request) ([]byte, error) {
	switch req.Op {
	case backup.OpCut:
		return reply(s.cut(ctx))
	case backup.OpFlush:
		if err := s.cfg.Coordinator.AwaitCommits(ctx); err != nil {
			return nil, err
		}
		return nil, s.store.Flush(ctx)
	case backup.OpShut:
		return nil, s.shut(ctx, req.Session)
	case backup.OpReopen:
		return reply(s.sessions.end(req.Session), nil)
	case backup.OpSnapshot:
		return reply(s.snapshot(ctx, req.Session, uint64(req.To)))
	case backup.OpRead, backup.OpCount, backup.OpRecall, backup.OpTally, backup.OpCompare, backup.OpScan, backup.OpUsage:
		return s.serveSnapshot(ctx, req)
	case backup.OpRenew:
		_, err := find[any](&s.sessions, req.Session)
		return nil, err
	case backup.OpRelease:
		s.sessions.end(req.Session)
		return nil, nil
	case backup.OpDuties:
		return reply(duties{Schedule: len(s.cfg.Schedule) > 0, Archive: s.cfg.Archive > 0}, nil)
	case backup.OpTail:
		s.store.KeepLog(storage.Position(req.From))
		s.archivedTo.Store(uint64(req.From))
		return reply(s.store.Tail(), nil)
	case backup.OpLog:
		return s.readLog(ctx, storage.Position(req.From), storage.Position(req.To))
	case backup.OpArchive:
		return reply(s.awaitRound(ctx))
	case backup.OpRequire:
		return nil, s.cfg.Cluster.State().Require(metadata.Level(req.From), string(req.Data))
	case backup.OpBegin:
		return nil, s.beginLoad(ctx, req)
	case backup.OpLoad:
		return nil, s.load(ctx, req)
	case backup.OpPublish:
		return nil, s.publish(ctx, req.Session)
	}
	return nil, fmt.Errorf("this node knows no backup operation %q: run the same release of Anillo everywhere", req.Op)
}

// serveSnapshot answers a request about the snapshot of a session.
func (s *Service) serveSnapshot(ctx context.Context, req backup.Request) ([]byte, error) {
	p, err := find[*pinned](&s.sessions, req.Session)
	if err != nil {
		return nil, err
	}
	switch req.Op {
	case backup.OpRead:
		return p.readFile(req)
	case backup.OpCount:
		return reply(p.count(ctx, req))
	case backup.OpRecall:
		return reply(s.recall(ctx, p, req.Data))
	case backup.OpTally:
		return reply(p.tally(ctx, req))
	case backup.OpCompare:
		return reply(s.compare(ctx, p, req))
	case backup.OpScan:
		return s.servePage(p, req)
	}
	return reply(p.bytesRead.Load(), nil)
}

func reply[T any](answer T, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return json.Marshal(answer)
}
