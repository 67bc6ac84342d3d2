package row

import (
	"errors"
	"testing"
)

var validKey = AppendKey(nil, []byte("key"))

// usualRow is what an INSERT of ten short columns writes.
func usualRow() Mutation {
	var b Builder
	b.Row([]byte{0x40, 1, 2, 3, 4, At})
	b.Marker(1, 0, 0)
	for column := range ColumnID(10) {
		b.Cell(NewCell(column+1, make([]byte, 20), 1, 0, 0))
	}
	return Mutation{{Key: validKey, Entries: b.Entries()}}
}

func TestValidateNamesWhatIsWrong(t *testing.T) {
	at, deleted := []byte{At}, Deletion{Timestamp: 1, DeletedAt: 1}
	body := func(cells ...Cell) []byte {
		w := NewBody(nil, Header{})
		for i := range cells {
			w.Add(&cells[i])
		}
		return w.Body
	}
	one, two := Cell{Column: 1}, Cell{Column: 2}
	opening := Entry{Clustering: Whole.Start, Body: AppendBoundary(nil, Boundary{After: deleted})}
	closing := Entry{Clustering: Whole.End, Body: AppendBoundary(nil, Boundary{Before: deleted})}
	shard := AppendShard(nil, Shard{})
	for i, c := range []struct {
		entries []Entry
		want    error
	}{
		{[]Entry{opening, {Clustering: at, Body: body(one, two)}, {Clustering: at, Path: AppendPath(nil, 2, nil), Body: body(two)}, closing}, nil},
		{[]Entry{{Clustering: []byte{0x40, 0}, Body: body()}}, errClustering},
		{[]Entry{{Clustering: []byte{staticByte, At}, Body: body()}}, errClustering},
		{[]Entry{{Clustering: at, Body: body()}, {Clustering: Static, Body: body()}}, errOrder},
		{[]Entry{{Clustering: at, Body: body()}, {Clustering: at, Body: body()}}, errOrder},
		{[]Entry{{}}, errDeletion},
		{[]Entry{{Clustering: Whole.Start, Body: []byte{0, 1}}}, errDeletion},
		{[]Entry{opening}, errRanges},
		{[]Entry{closing}, errRanges},
		{[]Entry{{Clustering: at}}, errHeader},
		{[]Entry{{Clustering: at, Body: body(one)[:5]}}, errCell},
		{[]Entry{{Clustering: at, Body: []byte{0, 1, sameTimestamp, 0}}}, errCell},
		{[]Entry{{Clustering: at, Body: body(two, one)}}, errColumns},
		{[]Entry{{Clustering: at, Body: body(Cell{Kind: Counter, Value: shard[1:]})}}, errShards},
		{[]Entry{{Clustering: at, Body: body(Cell{Kind: Counter, Value: append(shard, shard...)})}}, errShards},
		{[]Entry{{Clustering: at, Path: []byte{1}, Body: body(one)}}, errElement},
		{[]Entry{{Clustering: at, Path: AppendPath(nil, 2, nil), Body: body(one)}}, errElement},
		{[]Entry{{Path: AppendPath(nil, 1, nil), Body: body(one)}}, errElement},
	} {
		m := Mutation{{Key: validKey}}
		for _, e := range c.entries {
			m[0].Entries = AppendEntry(m[0].Entries, &e)
		}
		if err := m.Validate(); !errors.Is(err, c.want) {
			t.Errorf("case %d: got %v, want %v", i, err, c.want)
		}
	}
	if err := (Mutation{{Key: Key("k")}}).Validate(); !errors.Is(err, errShortKey) {
		t.Errorf("a short key: got %v", err)
	}
	encoded := AppendMutation(nil, usualRow())
	for size := 1; size < len(encoded); size++ {
		if err := ValidateEncoded(encoded[:size]); !errors.Is(err, ErrMalformed) {
			t.Errorf("the first %d bytes of a mutation: got %v", size, err)
		}
	}
}

func TestValidateAllocatesNothing(t *testing.T) {
	m := usualRow()
	encoded := AppendMutation(nil, m)
	allocations := testing.AllocsPerRun(10, func() {
		if m.Validate() != nil || ValidateEncoded(encoded) != nil {
			t.Fatal("a usual row was refused")
		}
	})
	if allocations > 0 {
		t.Errorf("validation made %v allocations", allocations)
	}
}

func BenchmarkValidate(b *testing.B) {
	m := usualRow()
	b.ReportAllocs()
	for b.Loop() {
		if err := m.Validate(); err != nil {
			b.Fatal(err)
		}
	}
}
