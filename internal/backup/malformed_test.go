package backup_test

import (
	"context"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/row"
)

func TestARestoreWithATruncatedRowIsRefused(t *testing.T) {
	t.Parallel()
	n, v := start(t, inMemory()), openVault(t, t.TempDir())
	n.cql(`CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
		CREATE TABLE ks.t (k text PRIMARY KEY); INSERT INTO ks.t (k) VALUES ('a')`)
	p := v.at(v.take(n, repo.Full))
	plan, err := p.Plan(store.Rebuilder{}, qualify("ks.t"), qualify("ks.copy"))
	check(t, err)
	truncating := func(ctx context.Context, req backup.Request) ([]byte, error) {
		if req.Op == "load" {
			m := row.ReadMutation(nil, codec.NewReader(req.Data))
			m[0].Entries = m[0].Entries[:len(m[0].Entries)-1]
			req.Data = row.AppendMutation(nil, m)
		}
		return n.api.BackupStep(ctx, req)
	}
	if err := p.RestoreTables(t.Context(), truncating, inScratch(), plan); err == nil || !strings.Contains(err.Error(), "truncated") {
		t.Errorf("got %v", err)
	}
	check(t, n.restore(p, "ks.t", "ks.copy"))
	n.expect([]string{"a"}, "SELECT k FROM ks.copy")
}
