package dynamo

import (
	"net/http"
	"strings"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// touch notes that the call reads or writes a table's items.
func (c *call) touch(table string, p auth.Permission) {
	c.touched, c.kind = table, measure.Read
	if p == auth.Modify {
		c.kind = measure.Write
	}
	if c.controls.Waiting() {
		c.injection.named = append(c.injection.named, testcontrol.Access{Kind: c.kind, Keyspace: c.catalog.Keyspace(), Table: table})
	}
}

func (c *call) count(r *http.Request, start measure.Start, err error) {
	if elapsed, slow := c.Meter.Finish(start, c.kind, err); slow {
		_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
		c.logger.Info("slow query", "api", "dynamodb", "duration", elapsed, "operation", operation, "table", c.touched,
			"bytes", len(c.reply), "client", r.RemoteAddr, "role", c.role, "error", err)
	}
}
