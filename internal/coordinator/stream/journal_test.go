package stream

import (
	"encoding/hex"
	"reflect"
	"testing"

	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

// These bytes are on disk: see docs/formats/replication.md.
func TestNoteFormatIsFrozen(t *testing.T) {
	sample := note{source: 3, bytes: 200, extents: replica.AddExtent(nil, row.TableID{1}, replica.Spans{{First: -1, Last: 2}})}
	const want = "03c801" + "010104" + "0101000000000000000000000000000000"
	if got := hex.EncodeToString(sample.encode()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, err := decodeNote(sample.encode()); err != nil || !reflect.DeepEqual(got, sample) {
		t.Errorf("got %+v, %v; want %+v", got, err, sample)
	}
}

func TestOnlyASoleSourceSpeaksForTheOthers(t *testing.T) {
	table := row.TableID{1}
	tokens := func(first, last int64) replica.Spans { return replica.Spans{{First: first, Last: last}} }
	j := newJournal()
	j.add(note{source: allSources, extents: replica.AddExtent(nil, table, tokens(0, 9))})
	j.add(note{source: 1, extents: replica.AddExtent(nil, table, tokens(10, 19))})
	got := []replica.Spans{j.lacking(table, 1, tokens(0, 29)), j.lacking(table, 2, tokens(0, 29)), j.untouched(table, tokens(0, 29))}
	if want := []replica.Spans{tokens(20, 29), tokens(10, 29), tokens(20, 29)}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
