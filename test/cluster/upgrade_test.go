package cluster_test

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cluster/metadata"
)

var releasedBinary = flag.String("released", "", "run the upgrade tests against this binary of the first release")

const (
	// upgradeSteps is how many requests of each workload pass between two events of an upgrade.
	upgradeSteps = 15
	// maxInterrupted allows one write of unknown outcome for each restart, of some 4,000 requests in all.
	maxInterrupted = 10
)

// Few requests wait at once, and for long, so that none fails only because the machine is busy.
var (
	upgradeRate   = rate{pace: 100 * time.Millisecond, maxInFlight: 2}
	patientServer = []string{"--write-timeout", "10s", "--read-timeout", "10s"}
)

func released(t *testing.T) string {
	if *releasedBinary == "" {
		t.Skip("needs -released")
	}
	return *releasedBinary
}

func TestUpgradeRollsForwardAndBack(t *testing.T) {
	old := released(t)
	var nodes []*process
	for range 3 {
		p := newProcess(t, nil, patientServer...)
		p.binary = old
		p.seeds = nodes
		nodes = append(nodes, p.start())
	}
	nodes[0].awaitSteady(3)
	application := failoverClient(t, nodes...)
	load := newTraffic(t, seededRand(t), upgradeRate, threeCopies, func() []*client { return []*client{application} })
	var interrupted atomic.Int64
	load.onFailure = func(workload string, err error) {
		t.Logf("%s: a request of %s failed: %v", clock(time.Now()), workload, err)
		if !isInterruptedWrite(err) || interrupted.Add(1) > maxInterrupted {
			t.Error("a rolling restart must not cause that failure")
		}
	}

	roll(load, nodes, thisBuild, "--hold-level", "1")
	wantLevel(t, nodes, metadata.Level1)
	endRound(load)

	roll(load, nodes, old)
	endRound(load)

	roll(load, nodes, thisBuild)
	for _, p := range nodes {
		await(t, "the level has risen on "+p.ip, func() bool { return p.status().FeatureLevel == metadata.MaxLevel })
		p.awaitSteady(3)
	}
	wantLevel(t, nodes, metadata.MaxLevel)
	load.goOn(upgradeSteps)

	nodes[2].stop()
	before := fingerprint(t, nodes[2].data)
	wantTooOld(t, old, nodes[2])
	if after := fingerprint(t, nodes[2].data); !maps.Equal(before, after) {
		t.Errorf("the released binary changed the folder that it refused, from\n%v\nto\n%v", before, after)
	}
	nodes[2].start()
	wantTooOld(t, old, newProcess(t, nodes[0]))
	nodes[0].awaitSteady(3)
	load.goOn(upgradeSteps)
	endRound(load)
}

// roll begins a round of load, and restarts one node after another with this binary and these flags.
func roll(load *traffic, nodes []*process, binary string, args ...string) {
	load.start()
	load.goOn(upgradeSteps)
	for _, p := range nodes {
		load.t.Logf("%s: restarting %s as %s %v", clock(time.Now()), p, cmp.Or(binary, "this build"), args)
		p.run("flush") // so that the next binary finds SSTables, and a log from after them
		load.goOn(1)
		p.stop()
		load.goOn(upgradeSteps)
		p.binary = binary
		p.args = slices.Concat(patientServer, args)
		p.start()
		load.goOn(upgradeSteps)
	}
}

func endRound(load *traffic) {
	load.t.Helper()
	load.stop()
	load.t.Log(load.summary())
	load.check()
}

// wantLevel checks what `anillo status` says through each node of a cluster that runs this build.
func wantLevel(t *testing.T, nodes []*process, level metadata.Level) {
	t.Helper()
	for _, p := range nodes {
		eventually(t, "every node has reported its version", func() error {
			var status admin.ClusterStatus
			must(t, json.Unmarshal([]byte(p.run("status", "--json")), &status))
			if status.FeatureLevel != level {
				t.Fatalf("%s is at level %d, not %d", p, status.FeatureLevel, level)
			}
			for _, n := range status.Nodes {
				if n.Version == "" || n.MaxLevel != metadata.MaxLevel {
					return fmt.Errorf("%s says %+v", p, n)
				}
			}
			return nil
		})
	}
}

// wantTooOld serves a node with the old binary, which must tell its operator to upgrade, and fail.
func wantTooOld(t *testing.T, old string, p *process) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := command(ctx, old, p.serveArgs()...)
	out, err := cmd.CombinedOutput()
	t.Logf("the released binary says: %s", out)
	if cmd.ProcessState.ExitCode() <= 0 || !strings.Contains(string(out), "upgrade") {
		t.Errorf("it did not refuse to serve: %v", err)
	}
}

// fingerprint returns a hash of each file in a folder.
func fingerprint(t *testing.T, dir string) map[string]string {
	hashes, files := map[string]string{}, os.DirFS(dir)
	must(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(files, path)
		hashes[path] = fmt.Sprintf("%.8x", sha256.Sum256(content))
		return err
	}))
	return hashes
}
