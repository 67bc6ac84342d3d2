package store

import (
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

func (r *rig) closed(stream *catalog.Stream) bool {
	return r.stores["a"].Catalog.StreamByID(stream.ID).Closed
}

// deletedStream returns the stream of a table that it makes and deletes.
func (r *rig) deletedStream(name string) *catalog.Stream {
	tables := r.stores["a"].Catalog
	t, err := tables.Change(r.ctx, name, func(*catalog.Table) (*catalog.Table, error) {
		stream := &catalog.Stream{Table: name, Created: time.Now(), Keys: r.table.Keys, View: catalog.ViewKeys}
		return &catalog.Table{Name: name, Keys: r.table.Keys, Stream: stream}, nil
	})
	r.Must(err)
	_, err = tables.Change(r.ctx, name, func(*catalog.Table) (*catalog.Table, error) { return nil, nil })
	r.Must(err)
	return t.Stream
}

func TestAStreamThatCannotCloseHoldsUpNoOther(t *testing.T) {
	withRig(t, func(r *rig) {
		r.Stop("c") // a table's stream waits for every replica, unless the table is gone
		r.Settle()
		stuck := r.table.Stream
		r.change(func(t *catalog.Table) { t.Stream = nil })
		later := r.deletedStream("tab2")
		time.Sleep(time.Minute)
		if r.closed(stuck) || !r.closed(later) {
			t.Errorf("the first stream is closed: %t; the second: %t", r.closed(stuck), r.closed(later))
		}
	})
}

func TestAnUndeliverableMessageHoldsUpOnlyItsOwnStream(t *testing.T) {
	withRig(t, func(r *rig) {
		own := r.table.Stream
		r.Grow("far", "d")
		r.Must(r.Replicate(schema.Replication{Class: schema.NetworkTopologyReplication, Datacenters: map[string]int{"far": 1}}))
		unreachable := placeOf(r.table, nil, keyOf("z"))
		unreachable.table = r.CreateTable("unreachable", time.Hour).Storage
		r.Settle()
		r.Stop("d")
		stuck := effects{entries: []indexEntry{{place: unreachable}}, stream: own.ID, record: []byte("{}")}
		m := r.message()
		m.Payload = stuck.encodeCompact()
		for _, n := range r.Nodes() {
			r.Must(n.Replica.Write(r.ctx, row.Mutation{m.Post(catalog.OutboxID())}))
		}
		r.change(func(t *catalog.Table) { t.Stream = nil })
		other := r.deletedStream("other")
		time.Sleep(time.Minute)
		if r.closed(own) || !r.closed(other) {
			t.Errorf("its stream is closed: %t; the other: %t", r.closed(own), r.closed(other))
		}
	})
}
