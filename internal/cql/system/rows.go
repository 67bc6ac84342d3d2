package system

import (
	"bytes"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// fields is one row, by column name. A column that is left out is null.
type fields map[string]any

// rows collects the rows that a query selects, in any order.
type rows struct {
	table      *schema.Table
	query      *row.Query
	partitions map[string]*row.Builder
}

// wantsPartition reports whether the query may select the partition whose only key column has this text.
func (r *rows) wantsPartition(text string) bool {
	return r.wantsKey(r.table.AppendPartitionKey(nil, [][]byte{[]byte(text)}))
}

func (r *rows) wantsKey(key row.Key) bool {
	if r.query.Key != nil {
		return bytes.Equal(key, r.query.Key)
	}
	return r.query.Range.Contains(key)
}

// wantsPrefix reports whether the query may select rows whose first clustering column has this text.
func (r *rows) wantsPrefix(text string) bool {
	if r.query.Slices == nil {
		return true
	}
	prefix := slices.Clip(r.table.AppendClustering(nil, [][]byte{[]byte(text)}))
	first, last := append(prefix, row.Before), append(prefix, row.After)
	return slices.ContainsFunc(r.query.Slices, func(s row.Slice) bool {
		return bytes.Compare(s.Start, last) < 0 && bytes.Compare(first, s.End) < 0
	})
}

// onlyPrefixes returns the texts that the first clustering column may have, if each slice names one.
func (r *rows) onlyPrefixes() (texts []string, ok bool) {
	for _, s := range r.query.Slices {
		text, _, _ := schema.DecodeOrdered(nil, r.table.Clustering[0].Type, s.Start)
		prefix := r.table.AppendClustering(nil, [][]byte{text})
		if !bytes.HasPrefix(s.Start, prefix) || !bytes.HasPrefix(s.End, prefix) {
			return nil, false
		}
		texts = append(texts, string(text))
	}
	return slices.Compact(texts), r.query.Slices != nil
}

func (r *rows) add(f fields) {
	values := func(columns []*schema.Column) (values [][]byte) {
		for _, c := range columns {
			values = append(values, encode(c.Type, f[c.Name]))
		}
		return values
	}
	key := r.table.AppendPartitionKey(nil, values(r.table.PartitionKey))
	if !r.wantsKey(key) {
		return
	}
	b := r.partitions[string(key)]
	if b == nil {
		if r.partitions == nil {
			r.partitions = map[string]*row.Builder{}
		}
		b = new(row.Builder)
		r.partitions[string(key)] = b
	}
	b.Row(append(r.table.AppendClustering(nil, values(r.table.Clustering)), row.At))
	b.Marker(0, 0, 0)
	for _, c := range r.table.Regular {
		if v := f[c.Name]; v != nil {
			b.Cell(row.NewCell(c.ID, encode(c.Type, v), 0, 0, 0))
		}
	}
}

func (r *rows) iterator() row.Iterator {
	updates := make([]row.Update, 0, len(r.partitions))
	for _, key := range slices.Sorted(maps.Keys(r.partitions)) {
		updates = append(updates, row.Update{Key: row.Key(key), Entries: r.partitions[key].Entries()})
	}
	return row.Scan(row.Partitions(updates), r.query)
}

// encode returns a Go value as a CQL value of type t.
func encode(t *schema.Type, v any) []byte {
	switch v := v.(type) {
	case string:
		return []byte(v)
	case bool:
		return value.Bool(v)
	case int:
		return value.Integer(t, int64(v))
	case int64:
		return value.Integer(t, v)
	case float64:
		return value.Double(v)
	case uuid.UUID:
		return v[:]
	case netip.Addr:
		return v.Unmap().AsSlice()
	case []string:
		if t.Kind == schema.KindSet {
			v = slices.Sorted(slices.Values(v))
		}
		parts := make([][]byte, len(v))
		for i, text := range v {
			parts[i] = []byte(text)
		}
		return t.AppendValue(nil, parts...)
	case map[string]string:
		var parts [][]byte
		for _, key := range slices.Sorted(maps.Keys(v)) {
			parts = append(parts, []byte(key), []byte(v[key]))
		}
		return t.AppendValue(nil, parts...)
	default:
		panic(fmt.Sprintf("system: cannot encode %T as %s", v, t))
	}
}
