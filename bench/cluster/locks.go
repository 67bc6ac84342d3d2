//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/anillodb/anillo/bench/load"
	"github.com/anillodb/anillo/bench/node"
)

const (
	lockHead = "| row | CPU µs a request | waits for our locks in 1,000 requests | most of them | for Go's locks |\n|---|---|---|---|---|"
	// lockConns gives many goroutines a request at once.
	lockConns = 48
	// shownSites is how many locks a row names.
	shownSites = 3

	ourModule = "github.com/anillodb/anillo"
	// goSite stands for the locks of Go's runtime and standard library.
	goSite = "go"
)

// lockRows returns the rows of -locks: each load on one node and on three.
func lockRows(procs int) (rows []row) {
	loads := []struct {
		name string
		run  func(*trial) (outcome, error)
	}{
		{"write", pipelinedCQL("write", lockConns, cqlDepth)},
		{"read", pipelinedCQL("read", lockConns, cqlDepth)},
		{"mixed", pipelinedCQL("mixed", lockConns, cqlDepth)},
		{"counter", pipelinedCQL("counter", lockConns, cqlDepth/4)},
		{"conditional", pipelinedCQL("lwt", lockConns, cqlDepth/4)},
		{"dynamo", mixedItems},
		{"one-connection", pipelinedCQL("mixed", 1, 16*cqlDepth)},
	}
	for _, size := range []int{1, clusterSize} {
		for _, l := range loads {
			e := &experiment{name: fmt.Sprint(l.name, "-", size), size: size, lockProcs: procs, run: l.run}
			rows = append(rows, row{name: e.name, needs: []*experiment{e}, figure: lockFigure})
		}
	}
	return rows
}

// mixedItems is PutItem and GetItem in turn.
func mixedItems(t *trial) (outcome, error) {
	const items, clients = 2_000, 4 * lockConns
	o := load.Options{Addrs: t.addrs(node.DynamoPort), Workload: "fill", Keyspace: tableName, Conns: clients, Keys: items, Duration: t.duration}
	if _, err := load.Dynamo(o); err != nil {
		return outcome{}, err
	}
	o.Workload = "mixed"
	return t.yardstick(load.Dynamo, o)
}

func lockFigure(_ *options, got []outcome) figure {
	locks := got[0].locks
	share := func(waits int64) string { return fmt.Sprintf("%.1f", 1000*float64(waits)/float64(locks.requests)) }
	ours := maps.Clone(locks.waits)
	delete(ours, goSite)
	sites := slices.SortedFunc(maps.Keys(ours), func(a, b string) int { return cmp.Compare(ours[b], ours[a]) })
	var all int64
	var most []string
	for i, site := range sites {
		all += ours[site]
		if i < shownSites {
			most = append(most, site+" "+share(ours[site]))
		}
	}
	return figure{text: strings.Join([]string{micros(got[0].cpu), share(all), strings.Join(most, ", "), share(locks.waits[goSite])}, " | ")}
}

// contention counts how often goroutines had to sleep for a lock during some requests.
type contention struct {
	requests int
	waits    map[string]int64 // by the file that released the lock
}

func (c *contention) add(other contention) {
	if c.waits == nil {
		c.waits = map[string]int64{}
	}
	c.requests += other.requests
	for site, waits := range other.waits {
		c.waits[site] += waits
	}
}

// contention adds up the nodes' mutex profiles.
func (c *cluster) contention(requests int) (contention, error) {
	sum := contention{requests: requests}
	for _, n := range c.nodes {
		body, err := n.Request(http.MethodGet, profilePort, "/locks")
		if err != nil {
			return sum, err
		}
		var one contention
		if err := json.Unmarshal(body, &one.waits); err != nil {
			return sum, err
		}
		sum.add(one)
	}
	return sum, nil
}

// waitsBySite reads this process's mutex profile.
func waitsBySite() map[string]int64 {
	var records []runtime.BlockProfileRecord
	n, whole := runtime.MutexProfile(nil)
	for !whole {
		records = make([]runtime.BlockProfileRecord, 2*n)
		n, whole = runtime.MutexProfile(records)
	}
	waits := map[string]int64{}
	for _, r := range records[:n] {
		waits[siteOf(r.Stack())] += r.Count
	}
	return waits
}

// siteOf names the file that released a lock.
func siteOf(stack []uintptr) string {
	frames := runtime.CallersFrames(stack)
	for {
		frame, more := frames.Next()
		switch {
		case strings.HasPrefix(frame.Function, ourModule):
			return path.Join(path.Base(path.Dir(frame.File)), path.Base(frame.File))
		case !more || !isLocking(frame.Function):
			return goSite
		}
	}
}

func isLocking(function string) bool {
	return slices.ContainsFunc([]string{"sync.(*Mutex).", "sync.(*RWMutex).", "sync.(*Cond).", "internal/sync.(*Mutex)."},
		func(prefix string) bool { return strings.HasPrefix(function, prefix) })
}
