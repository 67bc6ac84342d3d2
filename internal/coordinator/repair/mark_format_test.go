package repair

import (
	"encoding/hex"
	"testing"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/schema"
)

// These bytes are on disks: see docs/formats/replication.md.
func TestMarkFormatIsFrozen(t *testing.T) {
	for name, test := range map[string]struct {
		got  []byte
		want string
	}{
		"repair mark":  {mark{repaired: 1, started: 2, covered: -1}.record(new(metadata.State), &schema.Table{}).Value, "020401"},
		"checked mark": {mark{repaired: 1, started: 2, covered: -1}.record(&metadata.State{RaisedTo: metadata.Level2}, &schema.Table{}).Value, "02040101"},
	} {
		if got := hex.EncodeToString(test.got); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
