package node_test

import (
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/backup"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

func TestAReplicaWithGapsDoesNotStandInForOneThatIsDown(t *testing.T) {
	simulate(t, 1, func(c *cluster) {
		ctx := c.T.Context()
		c.Grow("east", "a", "b", "c")
		c.Must(c.Replicate(schema.Replication{Factor: 3}))
		table := c.CreateTable("t", time.Hour).Storage
		var b row.Builder
		b.Row(row.Static)
		b.Cell(row.Cell{Column: 1, Timestamp: 1, Value: []byte("v")})
		c.Must(c.Node("a").Coordinator.Write(ctx, coordinator.All, row.Mutation{{Table: table, Key: row.AppendKey(nil, []byte("k")), Entries: b.Entries()}}))
		cut := func() error {
			_, err := backup.Ask[*backup.Cut](ctx, c.call("a"), backup.Request{Op: backup.OpCut})
			return err
		}
		c.Stop("b")
		c.Settle()
		c.Must(cut())

		damaged := c.Node("c").Replica
		stats, err := damaged.Store().Stats(table)
		c.Must(err)
		const headerBytes = 12
		c.Must(c.Disk("c").Files().Damage(stats.Files[0].Path, func(data []byte) []byte {
			data[headerBytes] ^= 1
			return data
		}))
		_, err = damaged.Scrub(ctx, table)
		c.Must(err)
		if err := cut(); err == nil || !strings.Contains(err.Error(), "(c) may have lost keys to disk damage") {
			c.T.Errorf("a backup gave %v", err)
		}

		c.Must(c.Start("b"))
		c.Settle()
		c.Must(cut())
	})
}
