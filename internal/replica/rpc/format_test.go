package rpc

import (
	"encoding/hex"
	"reflect"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/row"
)

var sampleRead = ReadRequest{Digest: true, PageRequest: replica.PageRequest{PurgeBefore: 3, Query: row.Query{
	Table: row.TableID{1}, Range: row.KeyRange{Start: row.Key("a"), End: row.Key("b")}, Slices: []row.Slice{row.Whole},
	Reverse: true, Resume: []byte("r"), Limit: 7, Now: 5, Lookup: &row.Lookup{Index: row.TableID{2}, Terms: row.Whole},
}}}

var splitRead = ReadRequest{PageRequest: replica.PageRequest{RowBytes: 9, Query: row.Query{From: row.Entry{Clustering: []byte("c"), Path: []byte("p")}}}}

// These bytes are between nodes: see docs/formats/replication.md.
func TestFormatsAreFrozen(t *testing.T) {
	subject := &replica.Subject{Table: row.TableID{1}, Key: row.Key("k"), Item: []byte("i")}
	chain := &Chain{Subject: *subject, Ballot: 9, ID: 2, TakeTurn: true, HeadApplied: true}
	decision := &Decision{Value: []byte("v"), Earliest: 8, YieldAbove: 2, Base: replica.Proposal{Ballot: 3, Value: []byte("b")}, Read: []byte("r"), Digest: 5}
	const chainBytes = "01000000000000000000000000000000016b016912" + "0401000100"
	for name, test := range map[string]struct {
		got  []byte
		want string
	}{
		"write":           {EncodeWrite(AwaitSync, row.Mutation{{Table: row.TableID{1}, Key: row.Key("k"), Entries: []byte("e")}}), "010101000000000000000000000000000000016b0165"},
		"read":            {sampleRead.Append(nil), "0106010000000000000000000000000000000001610162017201010120016001020000000000000000000000000000000120016001070a"},
		"ballot":          {AppendBallot(nil, subject, 9), "01000000000000000000000000000000016b016912"},
		"vote":            {appendVote(nil, &replica.Vote{Granted: true, Round: replica.Round{Promised: 9, Proposed: 8, Proposal: []byte("m")}}), "011210016d"},
		"promise":         {chain.AppendPromise(nil, 7, 4, []byte("r")), chainBytes + "070872"},
		"witness":         {chain.AppendWitness(nil, decision), chainBytes + "100406016201720000000000000005" + "76"},
		"witness's vote":  {appendWitnessVote(nil, &Vote{NeedsClassic: true}), "000000000001"},
		"read of commits": {(&ReadRequest{Commits: true}).Append(nil)[:1], "08"},
		"last status":     {[]byte{statusRefused}, "03"},
		"last verbs":      {[]byte{byte(VerbDropBatch), byte(VerbSettle), byte(VerbAdopt)}, "494e84"},
		"split read":      {splitRead.Append(nil), "0400" + strings.Repeat("00", 26) + "0901630170"},
	} {
		if got := hex.EncodeToString(test.got); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAReadRequestSurvivesTheWireOrIsRefused(t *testing.T) {
	headOnly := ReadRequest{Rounds: true, PageRequest: replica.PageRequest{Query: row.Query{Key: row.Key("k"), Slices: []row.Slice{}}}}
	for _, want := range []ReadRequest{sampleRead, splitRead, headOnly, {}} {
		encoded := want.Append(nil)
		var got ReadRequest
		if err := got.decode(encoded); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v; want %+v", got, err, want)
		}
		for size := range encoded {
			if got.decode(encoded[:size]) == nil {
				t.Errorf("the first %d bytes of %x were accepted", size, encoded)
			}
		}
	}
}

func TestBelowLevel2AReadIsAsTheFirstReleaseKnowsIt(t *testing.T) {
	q := sampleRead.Query
	q.From = splitRead.Query.From
	request := NewReadRequest(new(metadata.State), &q, sampleRead.PurgeBefore, splitRead.RowBytes)
	request.Digest = true
	if !reflect.DeepEqual(request, sampleRead) {
		t.Errorf("got %+v, want %+v", request, sampleRead)
	}
}
