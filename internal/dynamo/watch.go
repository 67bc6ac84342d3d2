package dynamo

import (
	"encoding/base64"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/capacity"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/insight"
)

// watchRead tells the node's tracker of a read from a partition of a table, or of its index x.
func (m *meter) watchRead(c *call, t *catalog.Table, x *catalog.Index, partition item.Value, bytes int, consistent bool) {
	weight := c.tracker.Sample()
	if weight == 0 || !partition.Exists() { // a scan has no partition
		return
	}
	use := capacity.Read(t, x, bytes, consistent)
	if m.transactional {
		use = use.Transactional()
	}
	r := insight.Request{Table: t.ID, Bytes: bytes, Units: use.Total()}
	if x != nil && !x.Local {
		r.Table = x.ID
	}
	c.track(r, partition, weight)
}

// watchWrite tells it of a write to a partition, and of each that this causes in a global index.
// The weight is that of the tracker's sample.
func (m *meter) watchWrite(c *call, use capacity.Use, partition item.Value, bytes, weight int) {
	if weight == 0 {
		return
	}
	if m.transactional {
		use = use.Transactional()
	}
	r := insight.Request{Table: use.Table.ID, Write: true, Bytes: bytes, Units: use.Base}
	for _, w := range use.Entries {
		if w.Index.Local {
			r.Units += w.Units()
		} else {
			c.track(insight.Request{Table: w.Index.ID, Write: true, Bytes: w.Bytes, Units: w.Units()}, w.Partition, weight)
		}
	}
	c.track(r, partition, weight)
}

func (c *call) track(r insight.Request, partition item.Value, weight int) {
	var key [64]byte // keeps most keys off the heap
	r.Key = item.AppendKey(key[:0], partition)
	c.tracker.Count(r, weight)
}

// DescribePartition returns the name of a partition's table or index, and its key as PartiQL
// would give it. Both are empty if it is not a partition of this API.
func (s *Server) DescribePartition(p insight.Partition) (table, key string) {
	for _, t := range s.allTables.Members() {
		name := t.Name
		if t.Namespace != "" {
			name = t.Namespace + ":" + name
		}
		if t.ID == p.Table {
			return name, describePartition(t.Keys, p)
		}
		for _, x := range t.Indexes {
			if x.ID == p.Table {
				return name + "/" + x.Name, describePartition(x.Keys, p)
			}
		}
	}
	return "", ""
}

func describePartition(keys catalog.KeySchema, p insight.Partition) string {
	values := [][]byte{p.Key}
	if len(keys.Partition()) > 1 {
		values = item.SplitComponents(p.Key)
	}
	terms := make([]string, len(values))
	for i, value := range values {
		terms[i] = describeKey(keys[i], value, p.Cut && i == len(values)-1)
	}
	return strings.Join(terms, " AND ")
}

func describeKey(attribute catalog.Key, value []byte, cut bool) string {
	text := item.FromKey(attribute.Type, value).Text
	if attribute.Type == item.Binary {
		text = base64.StdEncoding.EncodeToString(value)
	}
	if cut {
		text = strings.ToValidUTF8(text, "") + "..."
	}
	if attribute.Type != item.Number {
		text = "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return attribute.Name + " = " + text
}
