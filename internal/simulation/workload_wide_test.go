package simulation_test

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
)

// The limits shrink so that a row outgrows a log record at little cost. Every other row still fits a page.
const (
	smallRecordBytes  = 24 << 10
	smallPageRowBytes = 8 << 10
	wideElementBytes  = 1 << 10
	firstWideElements = smallRecordBytes/wideElementBytes + 1
)

// wideRow checks that a map which no log record can hold is read, moved and repaired whole.
type wideRow struct {
	*storm
	writes   []request // by the key of their element
	readings []wideReading
}

type wideReading struct {
	request
	found map[int]bool
}

func (w *wideRow) setUp() []client {
	w.define(`CREATE TABLE wide (k bigint PRIMARY KEY, v map<bigint, text>)`)
	w.Settle()
	for range firstWideElements {
		w.Must(w.extend(w.Nodes()[0]))
	}
	return []client{{step: w.step, think: 4 * time.Second}}
}

func (w *wideRow) step(n *simulation.Node, rng *rand.Rand) {
	if oneIn(rng, 2) {
		_ = w.extend(n)
	} else {
		_ = w.look(n)
	}
}

func (w *wideRow) extend(n *simulation.Node) error {
	_, r := w.cql(n, atQuorum, "UPDATE wide SET v[%d] = '%s' WHERE k = 0", len(w.writes), strings.Repeat("w", wideElementBytes))
	w.writes = append(w.writes, r)
	return r.err
}

func (w *wideRow) look(n *simulation.Node) error {
	rows, r := w.cql(n, cqlOptions{class: compound, level: atQuorum.level}, "SELECT v FROM wide WHERE k = 0")
	if r.err != nil {
		return r.err
	}
	found := map[int]bool{}
	for _, row := range rows {
		for _, key := range decodeMapKeys(row[0]) {
			found[key] = true
		}
	}
	w.readings = append(w.readings, wideReading{r, found})
	return nil
}

// decodeMapKeys reads a map<bigint, text>: a count, and each key and value after its size.
func decodeMapKeys(encoded []byte) (keys []int) {
	const sizeBytes, keyBytes = 4, 8
	const pairBytes = sizeBytes + keyBytes + sizeBytes + wideElementBytes
	for at := sizeBytes; at < len(encoded); at += pairBytes {
		keys = append(keys, int(binary.BigEndian.Uint64(encoded[at+sizeBytes:])))
	}
	return keys
}

func (w *wideRow) observe() { w.finally("a read of the wide row", w.look) }

func (w *wideRow) check() {
	for _, r := range w.readings {
		for key, write := range w.writes {
			least, most := tally([]request{write}, r.request, w.durable)
			if found := r.found[key]; found && most == 0 || !found && least == 1 {
				w.T.Errorf("element %d of the wide row is there: %t, in\n%v\nafter\n%v", key, found, r.request, write)
				return
			}
		}
	}
}
