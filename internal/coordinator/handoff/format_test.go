package handoff

import (
	"encoding/hex"
	"testing"

	"github.com/anillodb/anillo/internal/row"
)

// These bytes are on disks: see docs/formats/replication.md.
func TestQueueFormatIsFrozen(t *testing.T) {
	for name, test := range map[string]struct {
		got  []byte
		want string
	}{
		"queue entry": {append(laneKey(2), entryClustering(7, row.At)...), "52e9aeb38ba997900000000240000000000000000738"},
	} {
		if got := hex.EncodeToString(test.got); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
