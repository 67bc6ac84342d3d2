package cluster_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/anillodb/anillo/internal/cql/protocol"
)

var overloadTime = flag.Duration("overload", 0, "run TestOverload, offering each load for this long")

const (
	overloadFactor = 5
	overloadMiB    = 256
	// residentMiB is the budget, the quarter more that the heap is held to, and the program's code.
	residentMiB = overloadMiB*5/4 + 32
	// maxRecovery is how long after the load has ended its last answer may come.
	maxRecovery = 5 * time.Second
	// backlogWait is how long a request that is held back waits before it is refused.
	backlogWait = 12 * time.Second
)

// A request costs the node several times what it costs the client, or one machine could not overload it.
type request func(n int) error

var overloads = []struct {
	name  string
	setUp func(*process) request
	// heldBack is set for clients that are slowed down instead of refused.
	heldBack bool
}{
	{"CQL reads", func(p *process) request { return countRows(p, p.connectMany(impatientDialer{})) }, false},
	{"CQL writes", func(p *process) request { return insertSets(p.connectMany(impatientDialer{})) }, false},
	{"CQL reads held back", func(p *process) request { return countRows(p, p.connectMany(new(net.Dialer))) }, true},
	{"CQL writes held back", func(p *process) request { return insertSets(p.connectMany(new(net.Dialer))) }, true},
	{"DynamoDB reads", func(p *process) request {
		p.createItems()
		for n := range 80 {
			must(p.t, p.putItems(n))
		}
		return func(int) error { return p.callDynamo("Scan", nil, `{"TableName": "items", "Select": "COUNT"}`) }
	}, false},
	{"DynamoDB writes", func(p *process) request {
		p.createItems()
		return p.putItems
	}, false},
}

func countRows(p *process, session *gocql.Session) request {
	for c := range 5000 {
		must(p.t, session.Query(`INSERT INTO ks.wide (k, c) VALUES (0, ?)`, c).Exec())
	}
	return func(int) error { return session.Query(`SELECT count(*) FROM ks.wide WHERE k = 0`).Exec() }
}

func insertSets(session *gocql.Session) request {
	members := "[" + join(2000, `%d`) + "]"
	return func(n int) error {
		return session.Query(`INSERT INTO ks.wide (k, c, members) VALUES (?, 0, fromJson(?))`, n, members).Exec()
	}
}

// impatientDialer adds THROW_ON_OVERLOAD to each STARTUP, which gocql has no setting for.
type impatientDialer struct{}

func (impatientDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	return &impatientConn{Conn: socket}, err
}

type impatientConn struct {
	net.Conn
	started atomic.Bool
}

func (c *impatientConn) Write(frame []byte) (int, error) {
	if c.started.Load() {
		return c.Conn.Write(frame)
	}
	h, err := protocol.ReadHeader(bufio.NewReader(bytes.NewReader(frame)))
	if err != nil || h.Op != protocol.OpStartup {
		return c.Conn.Write(frame)
	}
	c.started.Store(true)
	r := protocol.NewReader(h.Version, frame[protocol.HeaderSize:])
	options := r.StringMap()
	options["THROW_ON_OVERLOAD"] = "1"
	startup := protocol.AppendStringMap(protocol.AppendHeader(nil, h), options)
	protocol.SetLength(startup)
	_, err = c.Conn.Write(startup)
	return len(frame), err
}

// join returns format applied to each number below n, with commas between.
func join(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}

func (p *process) connectMany(dialer gocql.Dialer) *gocql.Session {
	p.run("shell", "-e", `CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
		CREATE TABLE ks.wide (k int, c int, members set<int>, PRIMARY KEY (k, c))`)
	config := gocql.NewCluster(p.ip)
	config.NumConns, config.Timeout, config.WriteCoalesceWaitTime = 64, patience, 0
	config.Dialer = dialer
	session, err := config.CreateSession()
	must(p.t, err)
	p.t.Cleanup(session.Close)
	return session
}

func (p *process) createItems() {
	must(p.t, p.callDynamo("CreateTable", nil, `{"TableName": "items", "BillingMode": "PAY_PER_REQUEST",
		"KeySchema": [{"AttributeName": "k", "KeyType": "HASH"}], "AttributeDefinitions": [{"AttributeName": "k", "AttributeType": "S"}]}`))
}

var batchOfItems = `{"RequestItems": {"items": [` + join(25, `{"PutRequest": {"Item": {"k": {"S": "@-%d"}, "v": {"NS": [`+join(40, `"%d"`)+`]}}}}`) + `]}}`

func (p *process) putItems(n int) error {
	var out struct{ UnprocessedItems map[string]any }
	err := p.callDynamo("BatchWriteItem", &out, strings.ReplaceAll(batchOfItems, "@", fmt.Sprint(n)))
	if err == nil && len(out.UnprocessedItems) > 0 {
		return errUnprocessed
	}
	return err
}

var errUnprocessed = errors.New("some items were left unprocessed")

func isOverload(err error) bool {
	e, ok := errors.AsType[gocql.RequestError](err)
	return ok && e.Code() == gocql.ErrCodeOverloaded || errors.Is(err, errUnprocessed) || strings.Contains(err.Error(), "#ThrottlingException")
}

// capacity returns how many requests a second succeed for clients that each wait for their last.
func capacity(t *testing.T, r request) float64 {
	const clients, length = 32, 3 * time.Second
	var (
		sent, served atomic.Int64
		running      sync.WaitGroup
		start        = time.Now()
	)
	for range clients {
		running.Go(func() {
			for time.Since(start) < length {
				if err := r(int(sent.Add(1))); err == nil {
					served.Add(1)
				} else if !isOverload(err) {
					t.Errorf("at capacity: %v", err)
					return
				}
			}
		})
	}
	running.Wait()
	return float64(served.Load()) / time.Since(start).Seconds()
}

type outcomes struct {
	sync.Mutex
	served, refused []time.Duration
	failed          []error
	// turnedAway counts the requests that the door refused sooner than it holds one back.
	turnedAway int
}

// offer sends requests at a fixed rate, whether or not earlier ones have been answered.
func offer(r request, perSecond float64, length time.Duration) *outcomes {
	var (
		o       outcomes
		running sync.WaitGroup
		start   = time.Now()
	)
	for n := range int(perSecond * length.Seconds()) {
		due := start.Add(time.Duration(float64(n) / perSecond * float64(time.Second)))
		time.Sleep(time.Until(due))
		running.Go(func() {
			err := r(n)
			took := time.Since(due)
			o.Lock()
			defer o.Unlock()
			switch {
			case err == nil:
				o.served = append(o.served, took)
			case isOverload(err):
				o.refused = append(o.refused, took)
				if took < backlogWait && strings.Contains(err.Error(), "overloaded state") {
					o.turnedAway++
				}
			default:
				o.failed = append(o.failed, err)
			}
		})
	}
	running.Wait()
	return &o
}

func (p *process) peakResidentMiB() (peak int) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	must(p.t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &peak)
	must(p.t, err)
	return peak >> 10
}

// TestOverload offers a node five times what it can do. The node gets one core, so that the
// clients have another.
func TestOverload(t *testing.T) {
	if *overloadTime == 0 {
		t.Skip("needs -overload, Linux and a quiet machine")
	}
	t.Setenv("GOMAXPROCS", "1")
	for _, load := range overloads {
		t.Run(load.name, func(t *testing.T) {
			p := startCluster(t, 1, "--memory", fmt.Sprint(overloadMiB, "MiB"), "--slow-query=-1s")[0]
			r := load.setUp(p)
			perSecond := capacity(t, r)
			end := time.Now().Add(*overloadTime)
			o := offer(r, overloadFactor*perSecond, *overloadTime)
			recovery := time.Since(end)
			after, peak := offer(r, perSecond/4, time.Second), p.peakResidentMiB()

			answers := slices.Concat(o.served, o.refused, []time.Duration{0})
			slices.Sort(answers)
			t.Logf("capacity %.0f a second; served %.0f a second, refused %d, failed %d; answers: median %.1f s, slowest %.1f s, last %.1f s after the load; peak %d MiB",
				perSecond, float64(len(o.served))/(*overloadTime+recovery).Seconds(), len(o.refused), len(o.failed),
				answers[len(answers)/2].Seconds(), slices.Max(answers).Seconds(), recovery.Seconds(), peak)
			if failed := append(o.failed, after.failed...); len(failed) > 0 {
				t.Errorf("%d requests failed for another cause than overload, such as: %v", len(failed), failed[0])
			}
			if !load.heldBack && (len(o.refused) == 0 || recovery > maxRecovery) {
				t.Error("the node queued the load instead of shedding it")
			}
			if load.heldBack && o.turnedAway > 0 {
				t.Errorf("the node refused %d requests that it should have held back", o.turnedAway)
			}
			if len(after.refused) > 0 {
				t.Errorf("after the load, the node refused %d requests at a quarter of its capacity", len(after.refused))
			}
			if peak > residentMiB {
				t.Errorf("the node held more than %d MiB", residentMiB)
			}
		})
	}
}
