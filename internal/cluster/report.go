package cluster

import (
	"context"
	"sync"
	"time"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/buildinfo"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/inline"
)

// reportTimeout is how long a status report waits for each peer.
const reportTimeout = 2 * time.Second

// firstRelease stands for the version of a node that announces none.
const firstRelease = "(first release)"

// Report is what a node says of itself.
type Report struct {
	Version string `json:"version"`
	// MaxLevel is the highest feature level that the node speaks, and HoldLevel where it holds the cluster, if it does.
	MaxLevel  metadata.Level `json:"max_level"`
	HoldLevel metadata.Level `json:"hold_level,omitempty"`
	Load      int64          `json:"load"`
	// Health is what is wrong with the node, if anything.
	Health string `json:"health,omitempty"`
	// ClockSkew is how many seconds its wall clock is ahead of the cluster's time.
	ClockSkew float64 `json:"clock_skew_seconds"`
	// Gaps counts the token ranges that it has lost to disk damage, and is copying from other replicas.
	Gaps int `json:"gaps,omitempty"`
	// GapTrouble is why it cannot copy some of them yet.
	GapTrouble string `json:"gap_trouble,omitempty"`
	// Relayed lists the addresses of the peers that it reaches only through a third node.
	Relayed []string `json:"relayed,omitempty"`
	// Streamed is the share of its ranges that the node has copied, while a move is streaming.
	Streamed float64 `json:"streamed,omitempty"`
	// StreamedBytes is the size of the files that it has taken in for that, of about ExpectedBytes.
	StreamedBytes int64 `json:"streamed_bytes,omitempty"`
	ExpectedBytes int64 `json:"expected_bytes,omitempty"`
	// Trouble is why the node cannot do its part of a move.
	Trouble string `json:"trouble,omitempty"`
}

// Reports returns the report of each node that answers promptly.
func (c *Cluster) Reports(ctx context.Context) map[ring.NodeID]Report {
	reports := c.peerReports(ctx)
	reports[c.Self()] = c.OwnReport()
	return reports
}

func (c *Cluster) peerReports(ctx context.Context) map[ring.NodeID]Report {
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	var mu sync.Mutex
	reports := map[ring.NodeID]Report{}
	c.eachPeer(c.State(), c.Reachable, func(id ring.NodeID) {
		r := Report{Version: firstRelease, MaxLevel: metadata.Level1}
		reply, err := c.transport.Call(ctx, transport.Message{To: id, Verb: verbReport})
		if err != nil || json.Unmarshal(reply, &r) != nil {
			return
		}
		mu.Lock()
		defer mu.Unlock()
		reports[id] = r
	})
	return reports
}

// OwnReport returns what this node says of itself.
func (c *Cluster) OwnReport() Report {
	r := Report{Version: buildinfo.Version(), MaxLevel: c.cfg.maxLevel, HoldLevel: c.cfg.HoldLevel}
	if c.cfg.Load != nil {
		r.Load = c.cfg.Load()
	}
	if err := c.Health(); err != nil {
		r.Health = err.Error()
	}
	if c.started.Load() {
		var trouble error
		r.Gaps, trouble = c.data.Gaps()
		if r.Gaps > 0 && trouble != nil {
			r.GapTrouble = trouble.Error()
		}
	}
	r.ClockSkew = c.clock.Status().Skew.Round(time.Millisecond).Seconds()
	for _, n := range c.State().Nodes {
		if c.transport.Relay(n.ID) != 0 {
			r.Relayed = append(r.Relayed, n.Address)
		}
	}
	p := c.progress.Load()
	if p.since == phaseOf(c.State()) {
		r.Streamed = p.streamed.Share
		r.StreamedBytes = p.streamed.Bytes
		r.ExpectedBytes = p.streamed.Expected
	}
	if p.trouble != nil {
		r.Trouble = p.trouble.Error()
	}
	return r
}

func (c *Cluster) handleReport(ctx context.Context, _ transport.Request, _ []byte) ([]byte, error) {
	inline.Leave(ctx)
	return json.Marshal(c.OwnReport())
}
