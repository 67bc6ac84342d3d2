//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/bench/node"
	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/cli/kit"
)

const (
	minSpeed = 0.5 // of a plain copy's
	// maxRewritten is the share of the data that counts as nothing: the load's own flushes may be merged.
	maxRewritten = 0.01
)

// measureJoin adds a fourth node, under load, to three whose volumes are nearly full.
func measureJoin(t *trial) error {
	sources, err := t.loaded()
	if err != nil {
		return err
	}
	var dirs []string
	var capacity int64
	for _, source := range sources {
		capacity = int64(float64(list(source).total()) / t.full)
		dir, err := t.onVolume(source, capacity)
		if err != nil {
			return err
		}
		dirs = append(dirs, dir)
	}
	volume, err := t.newVolume("volume-new", capacity)
	if err != nil {
		return err
	}
	copyRate, err := t.copyRate(dirs[0], filepath.Join(volume, "copy"))
	if err != nil {
		return err
	}
	if err := t.start(dirs); err != nil {
		return err
	}
	if err := t.awaitQuiet(); err != nil {
		return err
	}
	rows := t.newLedger()
	j, err := t.joinUnderLoad(rows, filepath.Join(volume, "data"))
	if err != nil {
		return err
	}
	measure := fmt.Sprintf("adding a node to three that are %.0f%% full", 100*t.full)
	const goal = "succeeds under load"
	if j.unfinished != nil {
		t.report(measure, fmt.Sprintf("not done after %v, with %s received; the load saw %s", t.maxWait, kit.Size(j.received), j.refusals), goal, false)
		return j.unfinished
	}
	if err := t.checkJoined(rows); err != nil {
		return err
	}
	t.report(measure, fmt.Sprintf("every row read back; %d requests saw %s", j.requests, j.refusals), goal, true)
	plain := time.Duration(float64(j.received) / copyRate * float64(time.Second))
	t.report("the join's speed",
		fmt.Sprintf("%s: %s in %s, and a plain copy in %s", percent(ratio(plain, j.took)), kit.Size(j.received), seconds(j.took), seconds(plain)),
		"half that of copying the files", ratio(plain, j.took) >= minSpeed)
	t.report("what the old nodes rewrite during the join",
		fmt.Sprintf("%s of their %s (all their writes, the log's too: %s)", kit.Size(j.rewritten), kit.Size(j.data), kit.Size(j.used.written)),
		"nothing", ratio(j.rewritten, j.data) < maxRewritten)
	return nil
}

// copyRate returns the bytes a second of a plain copy of a node's files, from cold to synced.
func (t *trial) copyRate(from, to string) (float64, error) {
	if err := evict(from); err != nil {
		return 0, err
	}
	began := time.Now()
	if err := copyTree(t.ctx, from, to, copyFile); err != nil {
		return 0, err
	}
	if err := syncVolume(to); err != nil {
		return 0, err
	}
	rate := float64(list(to).total()) / time.Since(began).Seconds()
	return rate, os.RemoveAll(to)
}

// A joining is how a join went.
type joining struct {
	unfinished error
	took       time.Duration
	received   int64 // the new node's SSTables
	requests   int64
	refusals   string

	// These are of the old nodes.
	data, rewritten int64
	used            usage
}

func (t *trial) joinUnderLoad(rows ledger, dir string) (j joining, err error) {
	old := slices.Clone(t.running)
	before := sstablesOf(old)
	j.data = before.total()
	made := files{}
	stopSampling := sample(func() {
		for path, size := range sstablesOf(old) {
			if _, wasThere := before[path]; !wasThere {
				made[path] = max(made[path], size)
			}
		}
	})
	defer stopSampling()

	var over atomic.Bool
	requests := rows.traffic(rows.mixed(t.joinRate, &over), load.Quorum)
	addrs := t.addrs()
	var background errgroup.Group
	background.Go(func() error { return requests.run(t.ctx, addrs...) })
	t.say("joining")
	began := time.Now()
	j.used, j.unfinished = usedBy(old, func() error {
		if _, err := t.launchNode(replicas, dir); err != nil {
			return err
		}
		return t.awaitSteady(t.maxWait)
	})
	j.took = time.Since(began)
	j.received = list(dir).sstables().total()
	stopSampling()
	flushed, err := flushedBy(old)
	over.Store(true)
	err = errors.Join(err, background.Wait())
	j.rewritten = max(made.total()-flushed, 0)
	j.requests = requests.acknowledged.Load()
	j.refusals = requests.refusals()
	if j.unfinished != nil && j.took < t.maxWait {
		err = errors.Join(err, j.unfinished)
	}
	return j, err
}

// mixed overwrites scattered rows and reads uniform ones in turn, at a rate, until it is over.
// It writes no row twice, so that a retry cannot overtake a later version.
func (l ledger) mixed(rate int, over *atomic.Bool) script {
	began := time.Now()
	write := l.change(0, len(l))
	return func(i int) (request, bool) {
		r, ok := write(i / 2)
		if i%2 == 1 || !ok {
			r = l.read(rand.IntN(len(l)))
		}
		r.due = began.Add(time.Duration(i) * time.Second / time.Duration(rate))
		return r, !over.Load()
	}
}

func sstablesOf(servers []*server) files {
	all := files{}
	for _, s := range servers {
		maps.Copy(all, list(s.dir).sstables())
	}
	return all
}

// flushedBy returns the bytes that the nodes say they have flushed of the table since they started.
func flushedBy(servers []*server) (bytes int64, err error) {
	for _, s := range servers {
		body, err := s.Request(http.MethodGet, node.AdminPort, "/api/tablestats?keyspace=large")
		if err != nil {
			return 0, err
		}
		var tables []admin.TableStats
		if err := json.Unmarshal(body, &tables); err != nil {
			return 0, err
		}
		for _, table := range tables {
			bytes += table.FlushedBytes
		}
	}
	return bytes, nil
}

// checkJoined reads every row twice. Two old replicas make a quorum and would hide what the new
// node lacks, so the second time it is left with one other. A lone replica may lack a write at QUORUM.
func (t *trial) checkJoined(rows ledger) error {
	t.say("reading every row")
	joined := t.running[replicas]
	if err := rows.checkAll(t.ctx, joined.cql(), load.Quorum); err != nil {
		return err
	}
	if err := t.stop(t.running[:2]...); err != nil {
		return err
	}
	return t.newLedger().checkAll(t.ctx, joined.cql(), load.One)
}
