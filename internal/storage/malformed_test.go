package storage

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/row"
)

func (n *node) truncatedRow() row.Mutation {
	var b row.Builder
	n.cell(0, "value", 1, 0)(&b)
	entries := b.Entries()
	return row.Mutation{{Table: n.def.Storage, Key: key(9), Entries: entries[:len(entries)-1]}}
}

func TestAMalformedWriteIsNotLogged(t *testing.T) {
	withNode(t, plainTable("t"), func(t *testing.T, n *node) {
		tail := n.Tail()
		if _, err := n.Apply(t.Context(), n.truncatedRow()); err == nil || !strings.Contains(err.Error(), "truncated") || n.Tail() != tail {
			t.Errorf("got %v, and the log went from %d to %d", err, tail, n.Tail())
		}
	})
}

func TestAMalformedRecordInTheLogIsSkipped(t *testing.T) {
	withNode(t, plainTable("t"), func(t *testing.T, n *node) {
		n.put(1, 0, "before", 1)
		_, err := n.log.Append((&record{epoch: 1, mutation: n.truncatedRow()}).append(nil))
		must(t, err)
		n.put(2, 0, "after", 1)
		var archived int
		_, _, err = n.ReadLog(t.Context(), 0, n.Tail(), func(Logged) bool { archived++; return true })
		must(t, err)

		var logged bytes.Buffer
		n.cfg.Logger = slog.New(slog.NewTextHandler(&logged, nil))
		n.cutPower()
		n.flush()
		kept := n.stats().Files[0].Partitions
		n.stop()
		if archived != 2 || kept != 2 || !strings.Contains(logged.String(), "skipped a commit log record") {
			t.Errorf("%d writes were archived and %d replayed, want 2; the log says %q", archived, kept, &logged)
		}
	})
}
