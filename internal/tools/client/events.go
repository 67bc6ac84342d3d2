package client

import (
	"context"
	"errors"
	"net/netip"

	"github.com/anillodb/anillo/internal/cql/protocol"
)

// maxEvents bounds the events that wait for a call of Events.
const maxEvents = 1024

// Events registers for these kinds of event, and returns those that the server has announced
// since the last call, each such as "UPDATED TABLE ks.t" or "UP 10.0.0.1:9042".
func (c *Conn) Events(ctx context.Context, kinds ...string) ([]string, error) {
	_, err := c.call(ctx, protocol.OpRegister, protocol.AppendStrings(nil, kinds))
	events := c.events
	c.events = nil
	return events, err
}

func (c *Conn) keepEvent(r protocol.Reader) error {
	if len(c.events) == maxEvents {
		return errors.New("too many events have gone unread")
	}
	read := readNodeChange
	if r.Text() == "SCHEMA_CHANGE" {
		read = readSchemaChange
	}
	c.events = append(c.events, read(&r))
	return r.Err()
}

func readNodeChange(r *protocol.Reader) string {
	change := r.Text()
	ip, _ := netip.AddrFromSlice(r.Fixed(int(r.Byte())))
	return change + " " + netip.AddrPortFrom(ip, uint16(r.Int())).String()
}

func readSchemaChange(r *protocol.Reader) string {
	kind, target, name := r.Text(), r.Text(), r.Text()
	if target != "KEYSPACE" {
		name += "." + r.Text()
	}
	return kind + " " + target + " " + name
}
