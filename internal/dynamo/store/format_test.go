package store

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/row"
)

// These bytes are on disks: see docs/formats/dynamodb.md.
func TestFormatsAreFrozen(t *testing.T) {
	a := attempt{token: []byte("t"), id: [16]byte{7}, deadline: time.UnixMicro(5)}
	p := place{table: row.TableID{1}, key: row.Key("k"), clustering: []byte{row.At}}
	updates := []row.Update{{Table: row.TableID{2}, Key: row.Key("i"), Entries: []byte("e")}}
	follows := effects{entries: []indexEntry{{p, item.Stored("v")}, {p, nil}, {p, item.Stored("v")}}, stream: row.TableID{3}, record: []byte("r")}
	table := &catalog.Table{Keys: catalog.KeySchema{{Name: "p", Type: item.String}}, Stream: &catalog.Stream{View: catalog.ViewKeys}}
	record, err := encodeRecord(table, &Outcome{Old: item.Store(keyOf("x"))}, time.Unix(9, 0), true)
	if want := `{"event":"REMOVE","time":9,"keys":{"p":{"S":"x"}},"size":2,"expiry":true}`; err != nil || string(record) != want {
		t.Errorf("record: got %s, %v; want %s", record, err, want)
	}
	const entry = "01000000000000000000000000000000016b0138"
	for name, test := range map[string]struct {
		got  []byte
		want string
	}{
		"key values":      {item.AppendComponent(item.AppendComponent(nil, item.Value{Type: item.Binary, Text: "a\x00"}), item.Int(-12)), "406100ff004001ff7ccecdff00"},
		"intent":          {intent{attempt: a, next: item.Store(keyOf("x"))}.encode(), "0174070000000000000000000000000000000a000000027b2270223a7b2253223a2278227d7d"},
		"ledger row":      {append(a.place().key.Raw(), a.place().clustering...), "74400700000000000000000000000000000038"},
		"verdicts":        {[]byte{byte(committed), byte(aborted)}, "0102"},
		"effects":         {encodeEffects(updates, follows.stream, follows.record), "01010200000000000000000000000000000001690165030000000000000000000000000000000172"},
		"compact effects": {follows.encodeCompact(), "0302017600" + "03" + entry + "00" + entry + "01" + entry + "00" + "03000000000000000000000000000000" + "0172"},
		"finish":          {encodeFinish(a, []member{{table: "tab", place: p}}), "020174070000000000000000000000000000000a010374616201000000000000000000000000000000016b0138"},
		"outbox row":      {p.message(6, []byte("m")).Post(row.TableID{}).Entries, "1b400100000000000000000000000000000038000000000000000638000d0001000000000000000006016d"},
		"stream rows":     {append(recordClustering(8, row.At), countClustering...), "410000000000000008384038"},
	} {
		if got := hex.EncodeToString(test.got); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
