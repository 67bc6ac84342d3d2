package dynamo

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"syscall"
	"testing"

	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/vfs"
)

func panicOnRead(_ context.Context, op vfs.Op, name string) error {
	if op == vfs.OpRead && strings.HasSuffix(name, ".sst") {
		panic("a bug")
	}
	return nil
}

func TestAPanicIsA500AndHoldsNothing(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		const x, y = `{'p':{'S':'x'}}`, `{'p':{'S':'y'}}`
		requests := [][2]string{
			{"PutItem", `{'TableName':'tab','Item':` + x + `}`},
			{"BatchGetItem", `{'RequestItems':{'tab':{'Keys':[` + x + `,` + y + `]}}}`},
			{"BatchWriteItem", `{'RequestItems':{'tab':[{'PutRequest':{'Item':` + x + `}},{'PutRequest':{'Item':` + y + `}}]}}`},
			{"TransactWriteItems", `{'TransactItems':[{'Put':{'TableName':'tab','Item':` + x + `}},{'Put':{'TableName':'tab','Item':` + y + `}}]}`},
		}
		c.Must(d.do(n, "PutItem", nil, `{'TableName':'tab','Item':%s}`, `{"p":{"S":"x"}}`))
		c.Must(n.Replica.Store().Flush(c.T.Context(), d.server(n).store.Catalog.Table("tab").ID))
		c.Disk("a").Intercept(panicOnRead)
		for _, r := range requests {
			var logged bytes.Buffer
			d.server(n).logger = slog.New(slog.NewTextHandler(&logged, nil))
			if err := d.do(n, r[0], nil, "%s", strings.ReplaceAll(r[1], "'", `"`)); !is(err, "InternalServerError") || !strings.Contains(logged.String(), "panicOnRead") {
				c.T.Errorf("%s: got %v, and the log says %q", r[0], err, &logged)
			}
		}
		c.Disk("a").Intercept(nil)
		for _, r := range requests {
			c.Must(d.do(n, r[0], nil, "%s", strings.ReplaceAll(r[1], "'", `"`)))
		}
		c.Grow("dc", "b")
	})
}

func TestAFailedDiskDoesNotFloodTheLog(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		const key = `{"p":{"S":"x"}}`
		c.Must(d.do(n, "PutItem", nil, `{'TableName':'tab','Item':%s}`, key))
		c.Must(n.Replica.Store().Flush(c.T.Context(), d.server(n).store.Catalog.Table("tab").ID))
		var logged bytes.Buffer
		d.server(n).logger = slog.New(slog.NewTextHandler(&logged, nil))
		c.Disk("a").Intercept(func(_ context.Context, op vfs.Op, _ string) error {
			if op == vfs.OpRead {
				return syscall.EIO
			}
			return nil // a sync in the background would fail the log for good
		})
		defer c.Disk("a").Intercept(nil)
		for range 100 {
			if err := d.do(n, "GetItem", nil, `{'TableName':'tab','Key':%s}`, key); !is(err, "InternalServerError") {
				c.T.Fatalf("got %v", err)
			}
		}
		if lines := strings.Count(logged.String(), "a DynamoDB request failed"); lines != 10 {
			c.T.Errorf("100 failures at once made %d lines", lines)
		}
	})
}
