package cluster_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

var soakTime = flag.Duration("soak", 0, "run TestSoak for this long; also give -timeout 0")

const (
	soakKeys   = 5000
	soakRounds = 12
)

// A register is a fixed set of keys that one client overwrites in turn, so that
// whatever goes on growing in the nodes is a leak.
type register struct {
	write        func(key, version int) error
	read         func(key int) (version int, err error)
	version      int
	acknowledged [soakKeys]int
	failures     atomic.Int64
}

// step checks that a key still has its acknowledged version, or a later one, and overwrites it.
func (r *register) step() error {
	r.version++
	key := r.version % soakKeys
	found, err := r.read(key)
	if err == nil && found < r.acknowledged[key] {
		return fmt.Errorf("key %d has version %d, but %d was acknowledged", key, found, r.acknowledged[key])
	}
	if err == nil {
		err = r.write(key, r.version)
	}
	if err != nil {
		r.failures.Add(1)
	} else {
		r.acknowledged[key] = r.version
	}
	return nil
}

var soakPadding = strings.Repeat("x", 1000)

func cqlRegister(p *process) *register {
	p.run("shell", "-e", `CREATE KEYSPACE soak WITH replication = `+threeCopies+`; CREATE TABLE soak.t (k int PRIMARY KEY, v int, padding text)`)
	session := p.connect(gocql.Quorum)
	return &register{
		write: func(key, version int) error {
			return session.Query(`INSERT INTO soak.t (k, v, padding) VALUES (?, ?, ?)`, key, version, soakPadding).Exec()
		},
		read: func(key int) (version int, err error) {
			rows := session.Query(`SELECT v FROM soak.t WHERE k = ?`, key).Iter()
			rows.Scan(&version)
			return version, rows.Close()
		},
	}
}

func (p *process) callDynamo(operation string, out any, format string, args ...any) error {
	request, _ := http.NewRequest(http.MethodPost, "http://"+p.ip+":8000", strings.NewReader(fmt.Sprintf(format, args...)))
	request.Header.Set("X-Amz-Target", "DynamoDB_20120810."+operation)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", operation, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(out)
}

func dynamoRegister(p *process) *register {
	must(p.t, p.callDynamo("CreateTable", new(any), `{"TableName": "soak", "BillingMode": "PAY_PER_REQUEST",
		"KeySchema": [{"AttributeName": "k", "KeyType": "HASH"}], "AttributeDefinitions": [{"AttributeName": "k", "AttributeType": "N"}]}`))
	return &register{
		write: func(key, version int) error {
			return p.callDynamo("PutItem", new(any), `{"TableName": "soak", "Item": {"k": {"N": "%d"}, "V": {"N": "%d"}, "padding": {"S": %q}}}`, key, version, soakPadding)
		},
		read: func(key int) (int, error) {
			var out struct {
				Item struct {
					V struct {
						N int `json:",string"`
					}
				}
			}
			err := p.callDynamo("GetItem", &out, `{"TableName": "soak", "Key": {"k": {"N": "%d"}}, "ConsistentRead": true}`, key)
			return out.Item.V.N, err
		},
	}
}

// usage returns the node's resident MiB, open files, and MiB on disk.
func (p *process) usage() [3]int {
	proc := fmt.Sprint("/proc/", p.cmd.Process.Pid)
	statm, err := os.ReadFile(proc + "/statm")
	must(p.t, err)
	var pages, disk int
	_, err = fmt.Sscan(string(statm), new(int), &pages)
	must(p.t, err)
	files, err := os.ReadDir(proc + "/fd")
	must(p.t, err)
	must(p.t, filepath.Walk(filepath.Dir(p.log.Name()), func(_ string, info fs.FileInfo, gone error) error {
		if gone == nil {
			disk += int(info.Size())
		}
		return nil
	}))
	return [3]int{pages * os.Getpagesize() >> 20, len(files), disk >> 20}
}

// TestSoak loads two nodes of three through both APIs. In each round it kills the
// third, restarts it, repairs, and takes and drills a backup.
func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("needs -soak, and Linux")
	}
	t.Setenv("ANILLO_PASSPHRASE", "a passphrase for the soak")
	nodes, repo := startCluster(t, 3), t.TempDir()
	registers, clients := []*register{cqlRegister(nodes[0]), dynamoRegister(nodes[1])}, newLoad(t)
	for _, r := range registers {
		clients.repeat(r.step)
	}
	var history [3][]int
	for round, end := 0, time.Now(); round < soakRounds && !t.Failed(); round++ {
		end = end.Add(*soakTime / soakRounds)
		nodes[2].kill()
		time.Sleep(time.Until(end) / 4)
		nodes[2].start()
		for _, p := range nodes {
			p.awaitUp(3)
		}
		nodes[2].run("repair")
		nodes[0].run("backup", "create", "--repo", repo, "--kind", "full")
		if out, err := command(t.Context(), t, "backup", "drill", "--repo", repo).CombinedOutput(); err != nil {
			t.Fatalf("the drill: %v\n%s", err, out)
		}
		time.Sleep(time.Until(end))
		a, b := nodes[0].usage(), nodes[1].usage()
		t.Logf("round %d: MiB resident, open files and MiB on disk %v and %v", round, a, b)
		for i := range history {
			history[i] = append(history[i], a[i]+b[i])
		}
	}
	clients.stop()
	for _, r := range registers {
		t.Logf("%d reads and writes, of which %d failed", r.version, r.failures.Load())
		for key, version := range r.acknowledged {
			if found, err := r.read(key); err != nil || found < version {
				t.Fatalf("key %d has version %d, but %d was acknowledged: %v", key, found, version, err)
			}
		}
	}
	for i, what := range []string{"memory", "open files", "disk"} {
		if h := history[i]; len(h) == soakRounds && slices.Max(h[8:]) > slices.Max(h[:8])*5/4 {
			t.Errorf("%s did not level off: %v", what, h)
		}
	}
}
