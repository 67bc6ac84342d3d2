package cli

import (
	"testing"

	"github.com/anillodb/anillo/internal/admin"
)

func TestStatusShowsTheBytesOfAMove(t *testing.T) {
	status := admin.ClusterStatus{Move: "Adding d: streaming", Nodes: make([]admin.NodeStatus, 1)}
	n := &status.Nodes[0]
	n.Address = "d"
	n.Streamed = 0.25
	n.StreamedBytes = 1 << 30
	n.ExpectedBytes = 4 << 30
	if got, want := describeProgress(status), "Adding d: streaming; d has 25% (1GiB of about 4GiB)."; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
