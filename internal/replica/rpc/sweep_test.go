package rpc

import (
	"encoding/hex"
	"errors"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

var sampleAssignment = Assignment{
	RepairStart: RepairStart{Repair: 7, Floor: 9, Tables: []row.TableID{{1}}},
	Epoch:       3, Span: replica.Span{First: -1, Last: 2}, Nodes: []ring.NodeID{4, 5}, Full: true,
}

// These bytes are between nodes: see docs/formats/replication.md.
func TestRepairFormatsAreFrozen(t *testing.T) {
	const table, start = "01000000000000000000000000000000", "00000000000000071201"
	span := sampleAssignment.Span
	hashed := replica.HashedPart{Hashes: []replica.Hash{{First: 1, Sum: 2, Bytes: 3}}, More: true, Next: 4}
	for name, test := range map[string]struct {
		got  []byte
		want string
	}{
		"verbs":      {[]byte{byte(VerbBeginRepair), byte(VerbFetchSince)}, "9094"},
		"begin":      {sampleAssignment.Append(nil), start + table},
		"assignment": {sampleAssignment.Encode(), start + table + "0301040204050100"},
		"outcomes":   {AppendOutcomes(nil, []Outcome{{Streamed: 5}, {Err: errors.New("e")}}), "0500000165"},
		"survey":     {EncodeSurvey(span, []Baseline{{Table: row.TableID{1}, Repair: 7}}), "0104" + table + "0000000000000007"},
		"changes":    {appendChanges(nil, replica.Changes{Oldest: 1, Newest: 2}), "020400"},
		"hash since": {
			EncodeHashSince([]replica.HashRequest{{Table: row.TableID{1}, Span: span, From: 1, Now: 3, PurgeBefore: 4, Since: 5}}),
			table + "01040206080a",
		},
		"hashes": {
			appendHashAnswers(nil, 6*time.Millisecond, []HashAnswer{{HashedPart: hashed}, {Err: errors.New("e")}}),
			"06" + "00010801" + "02000000000000000203" + "0165000000",
		},
		"fetch since": {EncodeFetchSince(&splitRead, 5), "0a0400" + strings.Repeat("00", 26) + "0901630170"},
	} {
		if got := hex.EncodeToString(test.got); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
	page, pause, err := DecodeFetched([]byte{0, 0, 0, 1, 'p', 6})
	if string(page) != "p" || pause != 6*time.Millisecond || err != nil {
		t.Errorf("a fetched page: got %q, %v, %v", page, pause, err)
	}
}

func TestAnAssignmentSurvivesTheWireOrIsRefused(t *testing.T) {
	encoded := sampleAssignment.Encode()
	if got, err := DecodeAssignment(encoded); err != nil || !reflect.DeepEqual(*got, sampleAssignment) {
		t.Errorf("got %+v, %v", got, err)
	}
	for size := range encoded {
		if _, err := DecodeAssignment(encoded[:size]); err == nil {
			t.Errorf("the first %d bytes of %x were accepted", size, encoded)
		}
	}
}

func TestDriversShareAReplicasRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pace := sweepPace{bytesPerSecond: 100}
		began := time.Now()
		time.Sleep(time.Second / 4)
		if first, second := pace.charge(began, 100), pace.charge(began, 100); first != 750*time.Millisecond || second != first+time.Second {
			t.Errorf("the pauses are %v and %v", first, second)
		}
	})
}
