package cli

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/storage/sstable"
)

// dump writes a file as one JSON object, an entry at a time, so that it may be of any size.
func dump(ctx context.Context, w *bufio.Writer, file *sstable.Reader) error {
	table, err := file.Table()
	if err != nil {
		return err
	}
	if table == nil {
		table = new(schema.Table)
	}
	d := dumper{table}
	fmt.Fprintf(w, "{\"metadata\": %s,\n \"partitions\": [", compactJSON(d.metadata(file.Metadata())))
	entries := file.Stream(row.KeyRange{})
	defer entries.Close()
	for key, comma := entries.NextPartition(), ""; key != nil; key, comma = entries.NextPartition(), "," {
		fmt.Fprintf(w, "%s\n  {\"key\": %s, \"token\": \"%d\", \"entries\": [", comma, compactJSON(d.key(key)), key.Token())
		for e, comma := entries.Next(), ""; e != nil; e, comma = entries.Next(), "," {
			if _, err := fmt.Fprintf(w, "%s\n    %s", comma, compactJSON(d.entry(e))); err != nil {
				return err
			}
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		fmt.Fprint(w, "]}")
	}
	fmt.Fprintln(w, "]}")
	return entries.Err()
}

func compactJSON(v any) []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // it is given only what can be encoded
	return bytes.TrimSpace(b.Bytes())
}

// dumper describes stored bytes by their table's definition. Where that says nothing, as in the
// tables of indexes and hints, it gives them as blobs.
type dumper struct{ *schema.Table }

type dumpedMetadata struct {
	Table        string   `json:"table"`
	PartitionKey []string `json:"partition_key"`
	Clustering   []string `json:"clustering"`
	Created      string   `json:"created"`
	Bytes        int64    `json:"bytes"`
	RawBytes     int64    `json:"uncompressed_bytes"`
	Partitions   int64    `json:"partitions"`
	Rows         int64    `json:"rows"`
	Cells        int64    `json:"cells"`
	Tombstones   int64    `json:"tombstones"`
	MinTimestamp int64    `json:"min_timestamp"`
	MaxTimestamp int64    `json:"max_timestamp"`
}

type dumpedEntry struct {
	Type       string            `json:"type"`
	Side       string            `json:"side,omitzero"` // of the rows with this clustering, for a boundary
	Clustering []json.RawMessage `json:"clustering,omitzero"`
	Deletion   *dumpedDeletion   `json:"deletion,omitzero"`
	Closes     *dumpedDeletion   `json:"closes,omitzero"`
	Opens      *dumpedDeletion   `json:"opens,omitzero"`
	Marker     *dumpedCell       `json:"marker,omitzero"`
	Cells      []dumpedCell      `json:"cells,omitzero"`
}

type dumpedDeletion struct {
	Timestamp int64  `json:"timestamp"`
	DeletedAt string `json:"deleted_at"`
}

type dumpedCell struct {
	Column    string          `json:"column,omitzero"`
	Key       json.RawMessage `json:"key,omitzero"` // of an element
	Value     json.RawMessage `json:"value,omitzero"`
	Timestamp int64           `json:"timestamp"`
	TTL       int64           `json:"ttl,omitzero"`
	ExpiresAt string          `json:"expires_at,omitzero"`
	DeletedAt string          `json:"deleted_at,omitzero"`
}

func formatSeconds(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }

func (d dumper) metadata(m *sstable.Metadata) dumpedMetadata {
	names := func(columns []*schema.Column) []string {
		all := []string{}
		for _, c := range columns {
			all = append(all, c.Name)
		}
		return all
	}
	return dumpedMetadata{
		d.String(), names(d.PartitionKey), names(d.Clustering), formatSeconds(m.Created), m.Size, m.RawSize,
		m.Partitions, m.Rows, m.Cells, m.Tombstones, m.MinTimestamp, m.MaxTimestamp,
	}
}

func jsonValue(t *schema.Type, v []byte) json.RawMessage {
	if value.Validate(t, v) == nil {
		if text := value.AppendJSON(nil, t, v); json.Valid(text) {
			return text
		}
	}
	return value.AppendJSON(nil, schema.Blob, v)
}

func jsonValues(columns []*schema.Column, values [][]byte) []json.RawMessage {
	all := []json.RawMessage{}
	for i, v := range values {
		all = append(all, jsonValue(columns[i].Type, v))
	}
	return all
}

func (d dumper) key(key row.Key) []json.RawMessage {
	if len(d.PartitionKey) == 0 {
		return []json.RawMessage{jsonValue(schema.Blob, key.Raw())}
	}
	return jsonValues(d.PartitionKey, d.PartitionValues(nil, key))
}

func (d dumper) clustering(clustering, spelling []byte) []json.RawMessage {
	switch {
	case row.IsHead(clustering):
		return nil
	case len(d.PartitionKey) == 0:
		return []json.RawMessage{jsonValue(schema.Blob, clustering[:len(clustering)-1])}
	}
	values, _ := d.ClusteringValues(nil, nil, clustering, spelling)
	return jsonValues(d.Clustering, values)
}

func dumpDeletion(d row.Deletion) *dumpedDeletion {
	if !d.Exists() {
		return nil
	}
	return &dumpedDeletion{d.Timestamp, formatSeconds(d.DeletedAt)}
}

func (d dumper) entry(e *row.Entry) dumpedEntry {
	switch e.Kind() {
	case row.PartitionEntry:
		deletion, _ := row.CutDeletion(e.Body)
		return dumpedEntry{Type: "partition_tombstone", Deletion: dumpDeletion(deletion)}
	case row.BoundaryEntry:
		b, side := row.DecodeBoundary(e.Body), "before"
		if e.Clustering[len(e.Clustering)-1] == row.After {
			side = "after"
		}
		return dumpedEntry{
			Type: "range_tombstone_boundary", Side: side, Clustering: d.clustering(e.Clustering, nil),
			Closes: dumpDeletion(b.Before), Opens: dumpDeletion(b.After),
		}
	default:
		return d.row(e)
	}
}

func (d dumper) row(e *row.Entry) dumpedEntry {
	header, cells := row.DecodeBody(e.Body)
	out := dumpedEntry{Type: "row", Clustering: d.clustering(e.Clustering, header.Spelling), Deletion: dumpDeletion(header.Deletion)}
	if len(e.Path) > 0 {
		out.Type = "element"
	}
	if row.IsHead(e.Clustering) {
		out.Type = "static_" + out.Type
	}
	for c := (row.Cell{}); cells.Next(&c); {
		if cell := d.cell(e, &c); c.Column == row.Marker && len(c.Value) == 0 {
			cell.Column, cell.Value, out.Marker = "", nil, &cell
		} else {
			out.Cells = append(out.Cells, cell)
		}
	}
	return out
}

func (d dumper) cell(e *row.Entry, c *row.Cell) dumpedCell {
	out, t, v := dumpedCell{Column: fmt.Sprint("#", c.Column), Timestamp: c.Timestamp}, schema.Blob, c.Value
	if column := d.ColumnByID(c.Column); column != nil {
		out.Column, t = column.Name, column.Type
	}
	if len(e.Path) > 0 {
		out.Key, t, v = dumpElement(t, e.ElementKey(), c)
	}
	switch c.Kind {
	case row.Tombstone:
		out.DeletedAt = formatSeconds(c.Expiry)
		return out
	case row.Expiring:
		out.TTL, out.ExpiresAt = c.TTL, formatSeconds(c.Expiry)
	case row.Counter:
		t, v = schema.Bigint, value.Bigint(row.CounterTotal(c.Value))
	case row.Live:
	}
	if t != nil {
		out.Value = jsonValue(t, v)
	}
	return out
}

// dumpElement returns the key of an element of a column of type t, and the type and bytes of its
// value. A set's elements have neither.
func dumpElement(t *schema.Type, path []byte, c *row.Cell) (key json.RawMessage, valueType *schema.Type, v []byte) {
	switch t.Kind {
	case schema.KindList:
		return jsonValue(schema.Blob, path), t.Elems[0], c.Value
	case schema.KindSet, schema.KindMap:
		k, v, _ := t.Element(nil, path, c.Value)
		if t.Kind == schema.KindMap {
			valueType = t.Elems[1]
		}
		return jsonValue(t.Elems[0], k), valueType, v
	case schema.KindUser:
		if field := schema.FieldOfPath(path); field < len(t.Elems) {
			return jsonValue(schema.Text, []byte(t.FieldNames[field])), t.Elems[field], c.Value
		}
	}
	return jsonValue(schema.Blob, path), schema.Blob, c.Value
}
