package node

import (
	"context"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/storage"
)

// recalled is this node's snapshot in a parent backup, once the node has found its receipt.
type recalled struct {
	position storage.Position
	files    map[string]bool
}

// recall looks for the receipt of the node's snapshot in the parent backup, which is JSON and may be null,
// and keeps one for the session's. What fails here only makes a backup read more, so a full disk stops none.
func (s *Service) recall(ctx context.Context, p *pinned, data []byte) (*backup.Origin, error) {
	var parent *backup.NodeSnapshot
	if err := json.Unmarshal(data, &parent); err != nil {
		return nil, err
	}
	origin := &backup.Origin{Receipt: replica.Receipt{Series: s.series, Number: s.receipts.Add(1)}, Lineage: s.lineageOf(ctx, p)}
	if parent != nil && parent.Origin != nil {
		// Of two backups at once, the one with the later snapshot may have finished first.
		kept, err := s.cfg.Replica.HasReceipt(ctx, parent.Origin.Receipt)
		origin.Recalled = err == nil && kept && parent.Position <= p.Position
	}
	if origin.Recalled {
		known := &recalled{position: parent.Position, files: map[string]bool{}}
		for _, t := range parent.Tables {
			for _, f := range t.Files {
				known.files[f.Name] = true
			}
		}
		p.parent.Store(known)
	}
	if err := s.cfg.Replica.KeepReceipt(ctx, origin.Receipt); err != nil {
		s.cfg.Logger.Warn("could not note a backup, so the next one may read all of this node's data", "error", err)
	}
	return origin, nil
}

// lineageOf returns the replica's lineage if that is as it was before a snapshot, and otherwise none.
func (s *Service) lineageOf(ctx context.Context, p *pinned) string {
	lineage, err := s.cfg.Replica.Lineage(ctx)
	if err != nil || lineage != p.lineage {
		return ""
	}
	return lineage
}
