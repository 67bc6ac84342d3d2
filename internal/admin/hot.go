package admin

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/schema"
)

// DefaultHotKeys is how many keys a report on hot partitions lists unless it is told.
const DefaultHotKeys = 20

// HotKeys lists the cluster's busiest partitions of the last minute.
type HotKeys struct {
	Seconds     float64  `json:"seconds"`
	Unreachable []string `json:"unreachable"` // nodes whose requests are left out
	Keys        []HotKey `json:"keys"`
}

// HotKey is one partition's load. Requests and bytes are a second over the whole
// report, and units are a second over the key's busiest five seconds.
type HotKey struct {
	API        string  `json:"api"`
	Table      string  `json:"table"`
	Key        string  `json:"key"`
	Share      float64 `json:"share"` // of all requests
	Reads      float64 `json:"reads"`
	Writes     float64 `json:"writes"`
	Bytes      float64 `json:"bytes"`
	ReadUnits  float64 `json:"read_units"`
	WriteUnits float64 `json:"write_units"`
	Hot        bool    `json:"hot"`
	Suffixes   int     `json:"suffixes"`
}

func (s *Server) hotKeys(r *http.Request) (any, error) {
	limit := DefaultHotKeys
	if text := r.URL.Query().Get("limit"); text != "" {
		if limit, _ = strconv.Atoi(text); limit < 1 || limit > insight.MaxKeys {
			return nil, refuse(http.StatusBadRequest, "the limit must be from 1 to %d, not %s", insight.MaxKeys, text)
		}
	}
	load, unreachable := s.Survey.Load(r.Context())
	tables := map[row.TableID]*schema.Table{}
	for _, t := range s.Cluster.State().Schema.Tables() {
		tables[t.ID] = t
	}
	report := HotKeys{Seconds: load.Seconds, Unreachable: unreachable, Keys: []HotKey{}}
	for _, k := range load.Keys {
		peak := k.Peak()
		key := HotKey{
			API: "dynamodb", Share: (k.Reads + k.Writes) / load.Requests,
			Reads: k.Reads / load.Seconds, Writes: k.Writes / load.Seconds, Bytes: (k.ReadBytes + k.WrittenBytes) / load.Seconds,
			ReadUnits: peak.Read, WriteUnits: peak.Write, Hot: peak.Hot(), Suffixes: peak.Suffixes(),
		}
		if key.Table, key.Key = s.DescribeItems(k.Partition); key.Table == "" {
			t := tables[k.Table]
			if t == nil {
				continue // dropped since
			}
			key.API, key.Table, key.Key = "cql", t.String(), s.formatPartition(t, k.Partition)
		}
		if report.Keys = append(report.Keys, key); len(report.Keys) == limit {
			break
		}
	}
	return report, nil
}

// formatPartition gives a key of which only the start was kept by its token.
func (s *Server) formatPartition(t *schema.Table, p insight.Partition) string {
	if !p.Cut {
		return s.formatKey(t, row.AppendKey(nil, p.Key))
	}
	names := make([]string, len(t.PartitionKey))
	for i, c := range t.PartitionKey {
		names[i] = syntax.Quote(c.Name)
	}
	return fmt.Sprintf("token(%s) = %d", strings.Join(names, ", "), p.Token)
}
