package client

import (
	"context"
	"errors"

	"github.com/anillodb/anillo/internal/cql/protocol"
)

// maxEvents bounds the events that wait for a call of SchemaEvents.
const maxEvents = 1024

// SchemaEvents registers for changes of the schema, and returns those that the server has
// announced since the last call, each such as "UPDATED TABLE ks.t".
func (c *Conn) SchemaEvents(ctx context.Context) ([]string, error) {
	_, err := c.call(ctx, protocol.OpRegister, protocol.AppendStrings(nil, []string{"SCHEMA_CHANGE"}))
	events := c.events
	c.events = nil
	return events, err
}

func (c *Conn) keepEvent(r protocol.Reader) error {
	if len(c.events) == maxEvents {
		return errors.New("too many events have gone unread")
	}
	r.Text()
	c.events = append(c.events, readSchemaChange(&r))
	return r.Err()
}

func readSchemaChange(r *protocol.Reader) string {
	kind, target, name := r.Text(), r.Text(), r.Text()
	if target != "KEYSPACE" {
		name += "." + r.Text()
	}
	return kind + " " + target + " " + name
}
