package dynamo

import (
	"net/http"
	"strings"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/measure"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// touch notes that the call reads or writes a table's items. It returns the error
// that a test has asked for instead, if it has.
func (c *call) touch(table string, p auth.Permission) error {
	if c.touched, c.kind = table, measure.Read; p == auth.Modify {
		c.kind = measure.Write
	}
	switch c.controls.Strike(c.kind, c.catalog.Keyspace(), table) {
	case testcontrol.Throttle:
		return fault.New(fault.ThroughputExceeded, "The level of configured provisioned throughput for the table was exceeded: a test control refused the request")
	case testcontrol.Timeout:
		return fault.New(fault.Internal, "Operation timed out: a test control failed the request")
	}
	return nil
}

func (c *call) count(r *http.Request, start measure.Start, err error) {
	if elapsed, slow := c.Meter.Finish(start, c.kind, err); slow {
		_, operation, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
		c.logger.Info("slow query", "api", "dynamodb", "duration", elapsed, "operation", operation, "table", c.touched,
			"bytes", len(c.reply), "client", r.RemoteAddr, "role", c.role, "error", err)
	}
}
