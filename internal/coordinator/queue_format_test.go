package coordinator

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
		"queue entry": {append(queueKey(2), queueClustering(7, row.At)...), "52e9aeb38ba997900000000240000000000000000738"},
	} {
		if got := hex.EncodeToString(test.got); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

var (
	QueueKey        = queueKey
	QueueClustering = queueClustering
)
