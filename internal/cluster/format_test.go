package cluster

import (
	"encoding/hex"
	"encoding/json"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/cluster/clock"
	"github.com/anillodb/anillo/internal/cluster/metalog"
	"github.com/anillodb/anillo/internal/cluster/ring"
)

// These bytes are on disks and between nodes: see docs/formats/peer.md and metadata.md.
func TestFormatsAreFrozen(t *testing.T) {
	sent := heartbeat{
		incarnation: metalog.Incarnation{ID: 1, Synced: 2, Epoch: 11}, witnessed: metalog.Incarnation{ID: 3, Synced: 4}, vetted: metalog.Incarnation{ID: 5, Synced: 6},
		run: 7, revision: 8, condition: Out | Skewed, clock: clock.Reading{Wall: time.UnixMicro(9), Now: time.UnixMicro(10), Checked: true},
	}
	encoded := sent.append(nil)
	if got, want := hex.EncodeToString(encoded), "01020b03040005060000000000000000070805121401"; got != want || verbHeartbeat != 7 {
		t.Errorf("a heartbeat is verb %d and %s, want 7 and %s", verbHeartbeat, got, want)
	}
	if got, err := decodeHeartbeat(encoded); err != nil || got != sent {
		t.Errorf("it decodes as %+v, %v", got, err)
	}

	const first = `{"host_id":"00000000-0000-0000-0000-000000000000","cleaned":0`
	for want, local := range map[string]metalog.Local{
		first + `}`: {},
		first + `,"incarnations":[{"id":1,"synced":2,"epoch":11}],"disowned":1,"witnessed":{"2":{"id":3,"synced":4,"epoch":0}},"forgotten":"why"}`: {
			Incarnations: []metalog.Incarnation{sent.incarnation}, Witnessed: map[ring.NodeID]metalog.Incarnation{2: sent.witnessed}, Disowned: 1, Forgotten: "why",
		},
	} {
		if got, err := json.Marshal(local); string(got) != want {
			t.Errorf("a node keeps %s, %v; want %s", got, err, want)
		}
	}
}
