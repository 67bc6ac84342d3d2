package insight

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/insight/capacity"
	"github.com/anillodb/anillo/internal/row"
)

// MaxKeys is how many keys a Load lists.
const MaxKeys = 200

// Load is the requests of the last minute, on one node or several.
type Load struct {
	// Seconds is how long ago the minute's first request came.
	Seconds  float64    `json:"seconds"`
	Requests float64    `json:"requests"`
	Keys     []*KeyLoad `json:"keys"` // the hot ones, then the rest, each by requests
}

// A Partition names a key of a table.
type Partition struct {
	Table row.TableID `json:"table"`
	Token int64       `json:"token"`
	Key   []byte      `json:"key"`
	Cut   bool        `json:"cut,omitzero"` // Key is only the start of a long key
}

// KeyLoad is one partition's share of a Load.
type KeyLoad struct {
	Partition
	Reads        float64 `json:"reads"`
	Writes       float64 `json:"writes"`
	ReadBytes    float64 `json:"read_bytes"`
	WrittenBytes float64 `json:"written_bytes"`
	// The units a second in each slot. A minute's average would hide a burst.
	ReadUnits  [slots]float64 `json:"read_units"`
	WriteUnits [slots]float64 `json:"write_units"`
}

// Peak returns the units a second in the key's busiest slots.
func (k *KeyLoad) Peak() capacity.Units {
	return capacity.Units{Read: slices.Max(k.ReadUnits[:]), Write: slices.Max(k.WriteUnits[:])}
}

// Steady reports whether the key has been written all through the minute, whose newest slot may have only just begun.
func (k *KeyLoad) Steady() bool {
	idle := 0
	for _, units := range k.WriteUnits {
		if units == 0 {
			idle++
		}
	}
	return idle <= 1
}

// Load returns what this node has coordinated in the last minute.
func (t *Tracker) Load() Load {
	now, copied := t.now(), new(sketch)
	var parts []Load
	for i := range t.slots {
		t.mu.Lock()
		*copied = t.slots[i]
		t.mu.Unlock()
		if copied.requests > 0 && slotOf(now)-copied.number < slots {
			parts = append(parts, copied.load(now))
		}
	}
	return MergeLoads(parts...)
}

func (s *sketch) load(now time.Time) Load {
	load := Load{Seconds: now.Sub(time.Unix(0, s.began)).Seconds(), Requests: s.requests}
	for i := range s.sets {
		for way, c := range &s.sets[i].counters {
			if s.sets[i].ranks[way] == 0 {
				continue
			}
			k := &KeyLoad{
				Partition: Partition{c.table, s.sets[i].tokens[way], slices.Clone(c.key[:min(c.keyLength, maxKeyBytes)]), c.keyLength > maxKeyBytes},
				Reads:     c.reads.requests, ReadBytes: c.reads.bytes, Writes: c.writes.requests, WrittenBytes: c.writes.bytes,
			}
			k.ReadUnits[s.number%slots], k.WriteUnits[s.number%slots] = c.reads.units/s.seconds(now), c.writes.units/s.seconds(now)
			load.Keys = append(load.Keys, k)
		}
	}
	return load
}

// MergeLoads adds up loads, and keeps the busiest keys.
func MergeLoads(loads ...Load) Load {
	type identity struct {
		table row.TableID
		token int64
	}
	sum, keys := Load{Seconds: 1}, map[identity]*KeyLoad{}
	for _, load := range loads {
		sum.Seconds, sum.Requests = max(sum.Seconds, load.Seconds), sum.Requests+load.Requests
		for _, k := range load.Keys {
			if id := (identity{k.Table, k.Token}); keys[id] == nil {
				keys[id] = new(*k)
			} else {
				keys[id].add(k)
			}
		}
	}
	sum.Keys = slices.SortedFunc(maps.Values(keys), compareLoads)
	sum.Keys = sum.Keys[:min(len(sum.Keys), MaxKeys)]
	return sum
}

func (k *KeyLoad) add(other *KeyLoad) {
	k.Reads += other.Reads
	k.Writes += other.Writes
	k.ReadBytes += other.ReadBytes
	k.WrittenBytes += other.WrittenBytes
	for i := range slots {
		k.ReadUnits[i] += other.ReadUnits[i]
		k.WriteUnits[i] += other.WriteUnits[i]
	}
}

func compareLoads(a, b *KeyLoad) int {
	switch aHot, bHot := a.Peak().Hot(), b.Peak().Hot(); {
	case aHot && !bHot:
		return -1
	case bHot && !aHot:
		return 1
	}
	return cmp.Or(cmp.Compare(b.Reads+b.Writes, a.Reads+a.Writes), slices.Compare(a.Key, b.Key), slices.Compare(a.Table[:], b.Table[:]))
}
