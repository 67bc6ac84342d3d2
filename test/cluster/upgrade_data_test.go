package cluster_test

import (
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// writtenByRelease returns a lone node of the released binary, and the load that it has served.
// Half of that comes before halfway, and half after.
func writtenByRelease(t *testing.T, halfway func(*process), args ...string) (*process, *traffic) {
	p := newProcess(t, nil, args...)
	p.binary = released(t)
	const oneCopy = `{'class': 'SimpleStrategy', 'replication_factor': 1}`
	load := newTraffic(t, seededRand(t), rate{pace: 10 * time.Millisecond, maxInFlight: 2}, oneCopy, only(p.start()))
	load.start()
	load.goOn(10 * upgradeSteps)
	halfway(p)
	load.goOn(10 * upgradeSteps)
	endRound(load)
	return p, load
}

func only(p *process) func() []*client {
	clients := []*client{failoverClient(p.t, p)}
	return func() []*client { return clients }
}

// wantWhole checks that a node has all that the load wrote elsewhere, and goes on from there.
func wantWhole(p *process, load *traffic) {
	p.run("verify")
	load.clients = only(p)
	load.check()
	load.start()
	load.goOn(upgradeSteps)
	endRound(load)
}

func TestUpgradeOpensAReleasedFolder(t *testing.T) {
	p, load := writtenByRelease(t, func(p *process) { p.run("flush") })
	p.kill()
	p.binary = thisBuild
	wantWhole(p.start(), load)
}

func TestUpgradeRestoresAReleasedBackup(t *testing.T) {
	t.Setenv("ANILLO_PASSPHRASE", "a passphrase for the upgrade")
	repo := filepath.Join(t.TempDir(), "repo")
	backUp := func(p *process) { p.run("backup", "create", "--repo", repo) }
	source, load := writtenByRelease(t, backUp, "--backup-repo", repo, "--backup-archive=1s")
	source.stop() // which archives the last of the log

	restored := newProcess(t, nil)
	for _, args := range [][]string{{"verify"}, {"drill"}, {"restore", "--data", restored.data, "--to", "latest"}} {
		cmd := command(t.Context(), thisBuild, slices.Concat([]string{"backup"}, args, []string{"--repo", repo})...)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("anillo backup %s: %v\n%s", args[0], err, out)
		}
	}
	wantWhole(restored.start(), load)
}
