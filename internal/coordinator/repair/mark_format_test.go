package repair

import (
	"encoding/hex"
	"testing"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/schema"
)

// These bytes are on disks: see docs/formats/replication.md.
func TestMarkFormatIsFrozen(t *testing.T) {
	left := spanSet(nil).with(replica.Span{First: -2, Last: 3})
	whole := mark{repaired: 1, started: 2, covered: -1, checked: true, baseline: 7, verified: 3}
	partial := whole
	partial.partial = partialMark{started: 2, baseline: 9, left: left.id()}
	at := func(level metadata.Level, m mark) []byte {
		return m.record(&metadata.State{RaisedTo: level}, &schema.Table{}).Value
	}
	for name, test := range map[string]struct {
		got  []byte
		want string
	}{
		"repair mark":     {at(0, whole), "020401"},
		"checked mark":    {at(metadata.Level4, whole), "02040101"},
		"with a baseline": {at(metadata.Level5, whole), "02040101" + "000000000000000706"},
		"partial mark":    {at(metadata.Level5, partial), "02040101" + "000000000000000706" + "040000000000000009" + left.record().Name},
		"what is left":    {left.record().Value, "fffffffffffffffe0000000000000003"},
	} {
		if got := hex.EncodeToString(test.got); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
	if got := decodeMark(at(metadata.Level5, partial)); got != partial {
		t.Errorf("read back %+v, want %+v", got, partial)
	}
}
