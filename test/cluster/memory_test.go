package cluster_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/protocol"
)

var measureMemory = flag.Bool("memory", false, "run TestMemory")

// A demand loads its data, and returns the requests that are measured. It gives each one's error.
type demand func(*demanded) (run func() []error)

// demanded is the node that a demand's clients use.
type demanded struct {
	*process
	session *gocql.Session
}

var demands = []struct {
	name string
	demand
	// fates are those that its requests may have. The first must occur.
	fates    []string
	limitMiB int
}{
	{"update of an IN list", updateInList, []string{served}, residentMiB},
	{"condition beside a map", onHugeMap(`UPDATE ks.t SET x = 1 WHERE p = 0 IF x = null`), []string{served}, residentMiB},
	{"select of a map", onHugeMap(`SELECT m FROM ks.t WHERE p = 0`), []string{tooLarge}, residentMiB},
	{"reads of blobs", readBlobs, []string{served, overloaded}, residentMiB},
	// The log, the queues to peers and each flush hold copies of a blob, which no budget counts.
	{"writes of blobs", writeBlobs, []string{served, overloaded, inDoubt}, overloadMiB * 7 / 4},
	{"clients that do not read", neverRead, []string{served}, residentMiB},
	{"transaction beside lists", transactOnLists(`SET n = :v`), []string{served}, residentMiB},
	{"transaction on lists", transactOnLists(`SET l = list_append(l, :v)`), []string{served}, residentMiB},
	{"batches of large items", getBatches, []string{served, overloaded}, residentMiB},
}

const (
	served     = "served"
	overloaded = "overloaded"
	tooLarge   = "too large"
	inDoubt    = "in doubt"
)

func fateOf(err error) string {
	_, timedOut := errors.AsType[*gocql.RequestErrWriteTimeout](err)
	_, failed := errors.AsType[*gocql.RequestErrWriteFailure](err)
	switch {
	case err == nil:
		return served
	case isOverload(err):
		return overloaded
	case strings.Contains(err.Error(), "raise --memory"):
		return tooLarge
	case timedOut || failed:
		return inDoubt
	}
	return err.Error()
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // it never fails
	return b
}

// value100KB compresses well, which spares the disk and not the memory.
var value100KB = bytes.Repeat(randomBytes(1000), 100)

func (d *demanded) exec(text string, values ...any) error {
	return d.session.Query(text, values...).Exec()
}

// load is exec for a request that may be sent again.
func (d *demanded) load(text string, values ...any) {
	eventually(d.t, "a write of the data", func() error { return d.exec(text, values...) })
}

func atOnce(clients int, request func(i int) error) []error {
	errs := make([]error, clients)
	var running sync.WaitGroup
	for i := range errs {
		running.Go(func() { errs[i] = request(i) })
	}
	running.Wait()
	return errs
}

func updateInList(d *demanded) func() []error {
	return func() []error {
		return []error{d.exec(`UPDATE ks.t SET v = ? WHERE p IN (`+join(10_000, `%d`)+`)`, value100KB)}
	}
}

func onHugeMap(text string) demand {
	return func(d *demanded) func() []error {
		for first := 0; first < 6000; first += 10 {
			entries := map[int][]byte{}
			for k := range 10 {
				entries[first+k] = value100KB
			}
			d.load(`UPDATE ks.t SET m = m + ? WHERE p = 0`, entries)
		}
		return func() []error { return []error{d.exec(text)} }
	}
}

// blobs is how many of 10 MB there are: more than the cache holds.
const blobs = 25

func (d *demanded) loadBlobs() {
	for p := range blobs {
		d.load(`INSERT INTO ks.t (p, v) VALUES (?, ?)`, p, randomBytes(10_000_000))
	}
}

func readBlobs(d *demanded) func() []error {
	d.loadBlobs()
	return func() []error {
		return atOnce(100, func(i int) error { return d.exec(`SELECT v FROM ks.t WHERE p = ?`, i%blobs) })
	}
}

func writeBlobs(d *demanded) func() []error {
	blob := bytes.Repeat(value100KB, 100)
	return func() []error {
		return atOnce(100, func(i int) error { return d.exec(`INSERT INTO ks.t (p, v) VALUES (?, ?)`, i, blob) })
	}
}

// neverRead has 10 connections each ask for 100 blobs and read none. Another client then asks for one,
// and once more if it is refused: it waits about as long as a request may.
func neverRead(d *demanded) func() []error {
	d.loadBlobs()
	frame := func(op protocol.Opcode, stream int, body []byte) []byte {
		return append(protocol.AppendHeader(nil, protocol.Header{Version: protocol.V4, Op: op, Stream: int16(stream), Length: len(body)}), body...)
	}
	return func() []error {
		for range 10 {
			socket, err := net.Dial("tcp", d.ip+":9042")
			must(d.t, err)
			defer socket.Close()
			_, err = socket.Write(frame(protocol.OpStartup, 0, protocol.AppendStringMap(nil, map[string]string{"CQL_VERSION": "3.0.0"})))
			must(d.t, err)
			_, err = io.ReadFull(socket, make([]byte, protocol.HeaderSize))
			must(d.t, err)
			var requests []byte
			for i := range 100 {
				text := protocol.AppendLongString(nil, fmt.Sprint("SELECT v FROM ks.t WHERE p = ", i%blobs))
				requests = append(requests, frame(protocol.OpQuery, i, protocol.AppendParams(text, protocol.V4, &protocol.Params{Consistency: uint16(coordinator.Quorum)}))...)
			}
			_, err = socket.Write(requests)
			must(d.t, err)
		}
		time.Sleep(5 * time.Second)
		err := d.exec(`SELECT v FROM ks.t WHERE p = 0`)
		if fateOf(err) == overloaded {
			err = d.exec(`SELECT v FROM ks.t WHERE p = 0`)
		}
		return []error{err}
	}
}

func (d *demanded) loadItems(attribute string) {
	d.createItems()
	for k := range 100 {
		eventually(d.t, "a write of an item", func() error {
			return d.callDynamo("PutItem", nil, fmt.Sprintf(`{"TableName": "items", "Item": {"k": {"S": "%d"}, %s}}`, k, attribute))
		})
	}
}

func transactOnLists(expression string) demand {
	return func(d *demanded) func() []error {
		d.loadItems(`"l": {"L": [` + strings.Repeat(`{"N":"1"},`, 130_000) + `{"N":"1"}]}`)
		update := `{"Update": {"TableName": "items", "Key": {"k": {"S": "%d"}}, "UpdateExpression": "` + expression +
			`", "ExpressionAttributeValues": {":v": {"L": [{"N": "2"}]}}}}`
		return func() []error {
			return []error{d.callDynamo("TransactWriteItems", nil, `{"TransactItems": [`+join(100, update)+`]}`)}
		}
	}
}

func getBatches(d *demanded) func() []error {
	d.loadItems(`"s": {"S": "` + strings.Repeat("x", 400_000) + `"}`)
	batch := `{"RequestItems": {"items": {"ConsistentRead": true, "Keys": [` + join(100, `{"k": {"S": "%d"}}`) + `]}}}`
	return func() []error { return atOnce(50, func(int) error { return d.callDynamo("BatchGetItem", nil, batch) }) }
}

// cpuTime returns what the nodes have used together.
func cpuTime(nodes []*process) (used time.Duration) {
	const tick, userField, systemField = 10 * time.Millisecond, 11, 12
	for _, p := range nodes {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
		must(p.t, err)
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		var user, system time.Duration
		_, err = fmt.Sscan(fields[userField]+" "+fields[systemField], &user, &system)
		must(p.t, err)
		used += (user + system) * tick
	}
	return used
}

func connectDemands(nodes []*process) *demanded {
	p := nodes[0]
	p.run("shell", "-e", fmt.Sprintf(`CREATE KEYSPACE ks WITH replication = {'class': 'SimpleStrategy', 'replication_factor': %d};
		CREATE TABLE ks.t (p int PRIMARY KEY, x int, v blob, m map<int, blob>)`, len(nodes)))
	config := cqlConfig(p)
	config.NumConns, config.Timeout, config.WriteTimeout = 100, 2*patience, 2*patience
	session, err := config.CreateSession()
	must(p.t, err)
	p.t.Cleanup(session.Close)
	return &demanded{p, session}
}

// TestMemory sends requests that would each take gigabytes if they held all that they touch, and
// takes each node's peak of resident memory over its whole life.
func TestMemory(t *testing.T) {
	if !*measureMemory {
		t.Skip("needs -memory and Linux")
	}
	for _, size := range []int{1, 3} {
		for _, row := range demands {
			t.Run(fmt.Sprintf("%d/%s", size, row.name), func(t *testing.T) {
				nodes := startCluster(t, size, "--memory", fmt.Sprint(overloadMiB, "MiB"), "--slow-query=-1s")
				run := row.demand(connectDemands(nodes))
				began, cpuBefore := time.Now(), cpuTime(nodes)
				counts := map[string]int{}
				for _, err := range run() {
					counts[fateOf(err)]++
				}
				took, cpu := time.Since(began), cpuTime(nodes)-cpuBefore
				var peaks []int
				for _, p := range nodes {
					peaks = append(peaks, p.peakResidentMiB())
				}
				t.Logf("%v in %.1f s and %.1f s of CPU; peak %v MiB", counts, took.Seconds(), cpu.Seconds(), peaks)
				unexpected := func(outcome string) bool { return !slices.Contains(row.fates, outcome) }
				if counts[row.fates[0]] == 0 || slices.ContainsFunc(slices.Collect(maps.Keys(counts)), unexpected) {
					t.Errorf("the fates should be %q", row.fates)
				}
				if slices.Max(peaks) > row.limitMiB {
					t.Errorf("a node held more than %d MiB", row.limitMiB)
				}
			})
		}
	}
}
