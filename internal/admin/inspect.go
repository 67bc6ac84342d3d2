package admin

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"

	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// Inspection reports on SSTables that were verified or scrubbed.
type Inspection struct {
	Files   int           `json:"sstables"`
	Bytes   int64         `json:"bytes"`
	Damaged []DamagedFile `json:"damaged"`
}

// DamagedFile describes a damaged SSTable. The fields after Damage come from a scrub.
type DamagedFile struct {
	Table  string           `json:"table"`
	Path   string           `json:"path"`
	Damage []sstable.Damage `json:"damage"`

	SavedPartitions int64  `json:"saved_partitions,omitzero"`
	SavedRows       int64  `json:"saved_rows,omitzero"`
	Lost            []Loss `json:"lost,omitzero"`
	KeptAt          string `json:"kept_at,omitzero"`
	// Rebuilt is set if the file belongs to an index, which is built again from its table.
	Rebuilt bool `json:"rebuilt,omitzero"`
}

// Loss says that rows are missing from partitions with tokens in a range, both ends included.
type Loss struct {
	FromToken int64 `json:"from_token"`
	ToToken   int64 `json:"to_token"`
}

func (s *Server) verify(r *http.Request) (any, error) { return s.inspect(r, s.Store.Verify) }

func (s *Server) scrub(r *http.Request) (any, error) {
	return s.inspect(r, func(ctx context.Context, id row.TableID) (storage.Inspection, error) {
		// An index starts again first, so that a crash cannot leave it trusted with postings gone.
		if s.isIndex(id) {
			found, err := s.Store.Verify(ctx, id)
			if err != nil || len(found.Damaged) == 0 {
				return found, err
			}
			if err := s.Indexes.Rebuild(ctx, id); err != nil {
				return found, err
			}
		}
		return s.Replica.Scrub(ctx, id)
	})
}

func (s *Server) isIndex(id row.TableID) bool {
	t := s.Cluster.State().Schema.Stored(id)
	return t != nil && t.Local
}

// inspect runs work on the selected tables and on what the node stores for them. Without a
// selection, that includes its own tables, such as the hints.
func (s *Server) inspect(r *http.Request, work func(context.Context, row.TableID) (storage.Inspection, error)) (any, error) {
	selected, err := decode[Tables](r)
	if err != nil {
		return nil, err
	}
	ids := s.Store.Tables()
	if selected != (Tables{}) {
		tables, err := selected.find(s.Cluster.State().Schema)
		if err != nil {
			return nil, err
		}
		ids = nil
		for _, t := range tables {
			ids = append(append(ids, storageOf(t)...), replica.RoundsTable(t.Storage))
		}
	}
	report := Inspection{Damaged: []DamagedFile{}}
	for _, id := range ids {
		stats, err := s.Store.Stats(id)
		var found storage.Inspection
		if err == nil && len(stats.Files) > 0 {
			found, err = work(r.Context(), id)
		}
		if err != nil && !errors.Is(err, storage.ErrNoTable) {
			return nil, err
		}
		report.Files += found.Files
		report.Bytes += found.Bytes
		for _, f := range found.Damaged {
			report.Damaged = append(report.Damaged, s.describeDamage(stats.Table, f))
		}
	}
	slices.SortFunc(report.Damaged, func(a, b DamagedFile) int { return cmp.Compare(a.Path, b.Path) })
	return report, nil
}

// storageOf returns the storage ids of a table and its indexes.
func storageOf(t *schema.Table) []row.TableID {
	ids := []row.TableID{t.Storage}
	for _, index := range t.AllIndexes() {
		ids = append(ids, index.Storage)
	}
	return ids
}

func (s *Server) describeDamage(t *schema.Table, f storage.DamagedFile) DamagedFile {
	d := DamagedFile{Table: t.String(), Path: f.Path, Damage: f.Damage, KeptAt: f.KeptAt}
	if f.Metadata != nil {
		d.SavedPartitions, d.SavedRows = f.Metadata.Partitions, f.Metadata.Rows
	}
	if d.Rebuilt = len(f.Losses) > 0 && s.isIndex(t.Storage); d.Rebuilt {
		return d
	}
	for _, loss := range f.Losses {
		tokens := Loss{math.MinInt64, math.MaxInt64}
		if loss.From != nil {
			tokens.FromToken = loss.From.Token()
		}
		if loss.To != nil {
			tokens.ToToken = loss.To.Token()
		}
		d.Lost = append(d.Lost, tokens)
	}
	return d
}
