package rpc

import (
	"bufio"
	"bytes"
	"encoding/hex"
	"io"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

var sampleFile = FileHead{Name: "f", Keep: []row.KeyRange{{Start: row.Key("a")}}}

// sampleExport has one part of one file, whose bytes are "xyz".
func sampleExport(t *testing.T) []byte {
	var out bytes.Buffer
	w := &partWriter{out: &out, whole: new(atomic.Uint64)}
	err := w.part(row.TableID{1}, -2, func() error {
		if err := w.BeginFile(sampleFile.Name, sampleFile.Keep); err != nil {
			return err
		}
		_, err := w.Write([]byte("xyz"))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// These bytes are between nodes: see docs/formats/replication.md.
func TestExportFormatsAreFrozen(t *testing.T) {
	const id, table = "07000000000000000000000000000000", "01000000000000000000000000000000"
	extents := []replica.Extent{{Tables: []row.TableID{{1}}, Spans: replica.Spans{{First: -1, Last: 2}, {First: 4, Last: 4}}}}
	const extentBytes = "0201040808" + "01" + table
	for name, test := range map[string]struct {
		got  []byte
		want string
	}{
		"verbs":   {[]byte{byte(VerbMeasure), byte(VerbExport), byte(VerbChunk), byte(VerbLease)}, "98999a9b"},
		"measure": {replica.AppendExtents(nil, extents...), extentBytes},
		"export":  {encodeExport(uuid.UUID{7}, 1024, extents), id + "8008" + extentBytes},
		"chunk":   {encodeChunkRequest(uuid.UUID{7}, 3, 5), id + "0305"},
		"lease":   {encodeLease(uuid.UUID{7}, true), id + "01"},
		"records": {sampleExport(t), "0111" + table + "03" + "02050166016100" + "030378797a" + "0400"},
	} {
		if got := hex.EncodeToString(test.got); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAPartIsReadWholeOrNotAtAll(t *testing.T) {
	type contents struct {
		Last  int64
		Heads []FileHead
		Bytes string
	}
	read := func(encoded []byte) (c contents, err error) {
		in := &PartReader{in: bufio.NewReader(bytes.NewReader(encoded))}
		c.Last, err = in.Part(row.TableID{1})
		for err == nil {
			var head *FileHead
			head, err = in.File()
			if head == nil || err != nil {
				break
			}
			var data []byte
			data, err = io.ReadAll(in)
			c.Heads = append(c.Heads, *head)
			c.Bytes += string(data)
		}
		return c, err
	}
	encoded := sampleExport(t)
	got, err := read(encoded)
	if want := (contents{-2, []FileHead{sampleFile}, "xyz"}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
	for size := range encoded {
		if _, err := read(encoded[:size]); err == nil {
			t.Errorf("the first %d bytes of %x were accepted", size, encoded)
		}
	}
}
