package backup_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/backup/repo"
)

// A rawCut is the answer to the request "cut".
type rawCut struct {
	Started, Time, State json.RawMessage
	Shares               []map[string]json.RawMessage
}

func (n *node) cut() (c rawCut) {
	answer, err := n.api.BackupStep(n.t.Context(), backup.Request{Op: "cut"})
	check(n.t, err)
	check(n.t, json.Unmarshal(answer, &c))
	return c
}

// takeCut stores a cut that the test has taken.
func (v vault) takeCut(n *node, c rawCut) *repo.Backup {
	b, err := backup.Take(v.t.Context(), func(ctx context.Context, req backup.Request) ([]byte, error) {
		if req.Op == "cut" {
			return json.Marshal(c)
		}
		return n.api.BackupStep(ctx, req)
	}, v.Repository, backup.Options{Kind: repo.Full})
	check(v.t, err)
	return b
}

// A node that was down when a move ended still has the ranges that it lost. Its snapshot from
// before the move stands for that, and an empty heir for one whose rows are deleted and purged.
func TestRangesThatANodeHasLostAreNotRestored(t *testing.T) {
	t.Parallel()
	const rows, query = 100, "SELECT k FROM shop.t"
	v, n := openVault(t, t.TempDir()), start(t, inMemory())
	n.cql(`CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
		CREATE TABLE shop.t (k text PRIMARY KEY)`)
	for k := range rows {
		n.cql("INSERT INTO shop.t (k) VALUES ('%d')", k)
	}
	before := n.cut()
	n.grow(1, inMemory)
	cleaned, stale := n.cut(), n.cut()
	stale.Shares[0] = before.Shares[0]
	delete(cleaned.Shares[1], "tables")
	delete(stale.Shares[1], "tables")

	own := revive(t, v.at(v.takeCut(n, cleaned))).cql(query)
	if len(own) == 0 || len(own) == rows {
		t.Fatalf("the first node kept %d of %d rows", len(own), rows)
	}
	b := v.takeCut(n, stale)
	revive(t, v.at(b)).expect(own, query)
	if drilled := v.drill(b)["shop.t"]; drilled != int64(len(own)) {
		t.Errorf("the drill counted %d rows, not %d", drilled, len(own))
	}
}

func TestANodeThatMissedAMoveCannotCutABackup(t *testing.T) {
	t.Parallel()
	n := start(t, inMemory())
	n.grow(1, inMemory)
	n.cut() // waits for the move to end
	const epochBeforeTheMove = 1
	if _, err := n.api.BackupStep(t.Context(), backup.Request{Op: "snapshot", Session: "late", To: epochBeforeTheMove}); err == nil {
		t.Error("a snapshot was taken for a node that does not know where the data is")
	}
}
