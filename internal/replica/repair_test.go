package replica

import (
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/row"
	"github.com/anillodb/anillo/internal/storage"
)

func (n *node) checkpoint(repair RepairID, wanted ...RepairID) {
	n.t.Helper()
	set := map[RepairID]bool{}
	for _, id := range wanted {
		set[id] = true
	}
	n.must(n.Checkpoint(n.t.Context(), repair, nil, set))
}

func (n *node) hasCheckpoint(repair RepairID) bool {
	return n.ChangesSince(n.t.Context(), testTable.Storage, Span{math.MinInt64, math.MaxInt64}, repair).Oldest > math.MinInt64
}

func TestACheckpointIsTakenOnceAndOutlastsAPowerCut(t *testing.T) {
	n := newNode(t, storage.SyncPeriodic)
	n.checkpoint(1)
	first, _ := n.checkpoints.find(1)
	n.must(n.Write(t.Context(), put("k", "v", 1)))
	n.checkpoint(1)
	n.cutPower()
	if again, ok := n.checkpoints.find(1); !ok || again != first {
		t.Errorf("it was at %d, and is at %d (%t)", first, again, ok)
	}
}

func TestAVoidCheckpointIsNotTakenAgain(t *testing.T) {
	n := newNode(t, storage.SyncPeriodic)
	n.checkpoint(1)
	n.must(n.VoidCheckpoints(t.Context()))
	n.cutPower()
	n.checkpoint(1)
	n.checkpoint(2)
	if n.hasCheckpoint(1) || !n.hasCheckpoint(2) {
		t.Errorf("the checkpoints are %+v", *n.checkpoints.list.Load())
	}
}

func TestOldCheckpointsAreKeptWhileTheyAreWanted(t *testing.T) {
	n := newNode(t, storage.SyncGroup)
	for id := range RepairID(recentCheckpoints + 2) {
		n.checkpoint(id+1, 1)
	}
	if !n.hasCheckpoint(1) || n.hasCheckpoint(2) || !n.hasCheckpoint(3) {
		t.Errorf("the checkpoints are %+v", *n.checkpoints.list.Load())
	}
	if kept := pruned(make([]checkpoint, maxCheckpoints+1), map[RepairID]bool{0: true}); len(kept) != maxCheckpoints {
		t.Errorf("%d checkpoints are kept", len(kept))
	}
}

func TestHashesAddUpWhereverTheyAreCut(t *testing.T) {
	n := newNode(t, storage.SyncPeriodic)
	for i := range 500 {
		n.must(n.Write(t.Context(), put(string(rune('0'+i)), "v", int64(i))))
	}
	hash := func(limit int64) (hashes []Hash) {
		request := HashRequest{Table: testTable.Storage, Span: Span{math.MinInt64, math.MaxInt64}, From: math.MinInt64, Since: 100}
		for {
			part, _, err := n.HashSince(t.Context(), &request, limit)
			n.must(err)
			for _, h := range part.Hashes {
				hashes = AddHash(hashes, h)
			}
			if !part.More {
				return hashes
			}
			request.From = part.Next
		}
	}
	if whole := hash(math.MaxInt64); len(whole) == 0 || !slices.Equal(whole, hash(50)) {
		t.Errorf("got %v in one part, and %v in many", whole, hash(50))
	}
}

// These bytes are on disks: see docs/formats/replication.md.
func TestCheckpointFormatIsFrozen(t *testing.T) {
	got := hex.EncodeToString(encodeCheckpoints([]checkpoint{{repair: 1, at: 300}, {repair: 2, at: 5, void: true}}))
	if want := "0000000000000001ac0200" + "00000000000000020501"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAPageOfRecentWritesEndsOnceEnoughOldOnesAreRead(t *testing.T) {
	n := newNode(t, storage.SyncPeriodic)
	const valueBytes = 64 << 10
	for i := range 3 * maxSweptPageBytes / valueBytes {
		n.must(n.Write(t.Context(), put(fmt.Sprint("old", i), strings.Repeat("v", valueBytes), 1)))
	}
	for i := range 5 {
		n.must(n.Write(t.Context(), put(fmt.Sprint("new", i), "v", 2)))
	}
	request := PageRequest{Query: row.Query{Table: testTable.Storage, Limit: 1000}}
	partitions := 0
	for {
		encoded, read, err := n.AppendPageSince(t.Context(), nil, &request, 2)
		n.must(err)
		if read > maxSweptPageBytes+2*valueBytes {
			t.Fatalf("a page has read %d bytes", read)
		}
		page, err := DecodePage(&request.Query, encoded)
		n.must(err)
		partitions += len(page.Partitions)
		if page.Next.End() {
			break
		}
		page.Next.Continue(&request.Query)
	}
	if partitions != 5 {
		t.Errorf("the pages have %d partitions, want 5", partitions)
	}
}
