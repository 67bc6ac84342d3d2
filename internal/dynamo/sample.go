package dynamo

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/insight"
	"github.com/anillodb/anillo/internal/insight/advice"
	"github.com/anillodb/anillo/internal/row"
)

// Keys are sampled when advice is asked for, so that writes pay nothing for it.
const (
	// sampleTime bounds the sampling of all tables, and maxSampleBytes that of one table or index.
	sampleTime     = 5 * time.Second
	maxSampleBytes = 4 << 20
	// samplePage is how many items one read asks the replicas for.
	samplePage = 100
)

// SampleTables describes the tables of every namespace for advice. It also
// returns the names of those whose items could not be read in time.
func (s *Server) SampleTables(ctx context.Context) (tables []*advice.ItemTable, unread []string) {
	ctx, cancel := context.WithTimeout(ctx, sampleTime)
	defer cancel()
	for _, t := range s.allTables.Members() {
		described, err := s.sampleTable(ctx, t)
		if err != nil {
			unread = append(unread, t.Name)
		}
		tables = append(tables, described)
	}
	slices.Sort(unread)
	return tables, slices.Compact(unread)
}

// sampleTable returns a description even with an error.
func (s *Server) sampleTable(ctx context.Context, t *catalog.Table) (described *advice.ItemTable, err error) {
	described = &advice.ItemTable{
		Keyspace: t.Keyspace(), Name: t.Name, ItemKeys: keysForAdvice(t.Keys), TTL: t.TTL, Provisioned: t.Throughput.Write > 0, Tags: t.Tags,
		FormatKey: func(key row.Key) string { return describePartition(t.Keys, insight.Partition{Key: key.Raw()}) },
	}
	if len(t.Keys) > 1 { // Otherwise no rule asks.
		err = s.sample(ctx, t, nil, &described.Sample)
	}
	for _, x := range t.Indexes {
		index := &advice.ItemIndex{Name: x.Name, Local: x.Local, ItemKeys: keysForAdvice(x.Keys), Projection: x.Projection, Included: x.Included}
		if err == nil && !x.Local && !x.Backfilling && len(index.Partition) == 1 {
			err = s.sample(ctx, t, x, &index.Sample)
		}
		described.Indexes = append(described.Indexes, index)
	}
	return described, err
}

func keysForAdvice(keys catalog.KeySchema) advice.ItemKeys {
	attributes := make([]advice.Attribute, len(keys))
	for i, k := range keys {
		attributes[i] = advice.Attribute{Name: k.Name, Type: string(k.Type)}
	}
	n := len(keys.Partition())
	return advice.ItemKeys{Partition: attributes[:n], Sort: attributes[n:]}
}

// sample reads the start of each partition, until it has seen more than a few. It
// skips the rest of a large one, which would otherwise seem to be the only one.
func (s *Server) sample(ctx context.Context, t *catalog.Table, x *catalog.Index, into *advice.Sample) error {
	keys := t.EntryKeys(x)
	sel := store.Selection{Table: t, Index: x, Limit: samplePage}
	into.Partial = true
	for bytes, skipped := 0, true; skipped; {
		skipped = false
		var partition item.Value
		var run int
		err := s.store.Each(ctx, &sel, func(entry item.Stored) (more bool, err error) {
			part, _ := entry.Split(keys.Has)
			it, err := part.Item()
			if err != nil {
				return false, err
			}
			if value := it.Get(keys[0].Name); !value.Equal(partition) {
				partition = item.Value{Type: value.Type, Text: strings.Clone(value.Text)}
				run = 0
			}
			run++
			bytes += entry.Size()
			into.Add(partition.Text, it.Get(keys[len(keys)-1].Name).Text)
			skipped = run == advice.LargeCollection
			return !skipped && !into.Varied() && bytes < maxSampleBytes, nil
		})
		if err != nil || into.Varied() || bytes >= maxSampleBytes {
			return err
		}
		sel.After = endOf(keys, partition)
	}
	into.Partial = false
	return nil
}

// endOf returns the keys of an entry that would come after all others of a partition.
func endOf(keys catalog.KeySchema, partition item.Value) (end item.Item) {
	end = end.With(keys[0].Name, partition)
	for _, k := range keys[1:] {
		last := item.Value{Type: k.Type, Text: strings.Repeat("\xff", 2048)}
		if k.Type == item.Number {
			last.Text = strings.Repeat("9", 38) + strings.Repeat("0", 88)
		}
		end = end.With(k.Name, last)
	}
	return end
}
