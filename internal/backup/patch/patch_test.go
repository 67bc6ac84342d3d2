package patch_test

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/anillodb/anillo/internal/backup/patch"
	"github.com/anillodb/anillo/internal/row"
)

func partitions(n int) (updates []row.Update) {
	for i := range n {
		var b row.Builder
		b.DeletePartition(row.Deletion{Timestamp: 1, DeletedAt: 1})
		b.Row([]byte{row.At})
		b.Element([]byte{1}, row.Cell{Column: 1, Timestamp: 2, Value: bytes.Repeat([]byte{'v'}, i%300)})
		updates = append(updates, row.Update{Key: row.AppendKey(nil, fmt.Append(nil, i)), Entries: b.Entries()})
	}
	slices.SortFunc(updates, func(a, b row.Update) int { return bytes.Compare(a.Key, b.Key) })
	return updates
}

func TestAStreamMayBeCutAnywhereButNotCutShort(t *testing.T) {
	const pageBytes = 7
	updates := partitions(50)
	encoder := patch.NewEncoder(row.Partitions(updates))
	var stream []byte
	for len(stream)%pageBytes == 0 {
		page, err := encoder.Next(pageBytes)
		if err != nil {
			t.Fatal(err)
		}
		if len(page) == 0 {
			break
		}
		stream = append(stream, page...)
	}
	it := patch.Decode(io.NopCloser(iotest.OneByteReader(bytes.NewReader(stream))))
	for i, u := range updates {
		if key := it.NextPartition(); !bytes.Equal(key, u.Key) {
			t.Fatalf("got the key %x for %x", key, u.Key)
		}
		if i%2 == 0 && !bytes.Equal(row.AppendEntries(nil, it), u.Entries) {
			t.Fatalf("the entries of %x differ", u.Key)
		}
	}
	if it.NextPartition() != nil || it.Err() != nil {
		t.Fatalf("it does not end: %v", it.Err())
	}

	for name, in := range map[string]io.Reader{
		"within an entry":        bytes.NewReader(stream[:len(stream)-1]),
		"by a broken connection": io.MultiReader(bytes.NewReader(stream), iotest.ErrReader(fmt.Errorf("node 2: %w", io.EOF))),
	} {
		it, read := patch.Decode(io.NopCloser(in)), 0
		for it.NextPartition() != nil {
			read++
		}
		if it.Err() == nil {
			t.Errorf("a stream that is cut %s gives %d partitions and no error", name, read)
		}
	}
}

func TestARecorderJoinsTooManyKeys(t *testing.T) {
	for _, n := range []int{100, 3 * patch.MaxRanges} {
		updates := partitions(n)
		r := &patch.Recorder{Iterator: row.Partitions(updates)}
		var each row.KeyRanges
		for key := r.NextPartition(); key != nil; key = r.NextPartition() {
			each = append(each, row.KeyRange{Start: key, End: key.Next()})
		}
		keys := r.Keys()
		if len(keys.Intersect(each)) != n || len(keys) > patch.MaxRanges || len(keys) < min(n, patch.MaxRanges/8) {
			t.Errorf("%d ranges hold %d of %d keys", len(keys), len(keys.Intersect(each)), n)
		}
	}
}
