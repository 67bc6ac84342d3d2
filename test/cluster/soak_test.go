package cluster_test

import (
	"crypto/rand"
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
)

var soakTime = flag.Duration("soak", 0, "run TestSoak for this long; also give -timeout 0")

const (
	soakKeys   = 2000
	soakRounds = 12
	// soakPace is the time between a client's steps, each of which is a read and a write.
	soakPace = 40 * time.Millisecond
)

// A register is a fixed set of keys that one client overwrites in turn, so that
// whatever goes on growing in the nodes is a leak.
type register struct {
	name  string
	write func(key, version int) error
	read  func(key int) (version int, err error)

	version, failures int
	acknowledged      [soakKeys]int
}

// step checks that a key still has its acknowledged version, or a later one, and overwrites it.
func (r *register) step() error {
	r.version++
	key := r.version % soakKeys
	found, err := r.read(key)
	if err == nil && found < r.acknowledged[key] {
		return fmt.Errorf("%s: key %d has version %d, but %d was acknowledged", r.name, key, found, r.acknowledged[key])
	}
	if err == nil {
		err = r.write(key, r.version)
	}
	if err != nil {
		r.failures++
	} else {
		r.acknowledged[key] = r.version
	}
	return nil
}

func (r *register) wantAll(t *testing.T) {
	for key, version := range r.acknowledged {
		if found, err := r.read(key); err != nil || found < version {
			t.Fatalf("%s: key %d has version %d, but %d was acknowledged: %v", r.name, key, found, version, err)
		}
	}
}

// padding returns text that no compression takes much from.
func padding(size int) string {
	var text []byte
	for len(text) < size {
		text = append(text, rand.Text()...)
	}
	return string(text[:size])
}

func cqlRegister(p *process, table, condition string) *register {
	p.run("shell", "-e", `CREATE TABLE ks.`+table+` (k int PRIMARY KEY, v int, padding text)`)
	session := p.connect(gocql.Quorum)
	return &register{
		name: table,
		write: func(key, version int) error {
			return session.Query(`UPDATE ks.`+table+` SET v = ?, padding = ? WHERE k = ?`+condition, version, padding(2000), key).Exec()
		},
		read: func(key int) (version int, err error) {
			rows := session.Query(`SELECT v FROM ks.`+table+` WHERE k = ?`, key).Iter()
			rows.Scan(&version)
			return version, rows.Close()
		},
	}
}

// dynamoRegister has a global index whose entry moves with every write.
func dynamoRegister(p *process, table string) *register {
	must(p.t, p.callDynamo("CreateTable", nil, fmt.Sprintf(`{"TableName": %q, "BillingMode": "PAY_PER_REQUEST",
		"KeySchema": [{"AttributeName": "k", "KeyType": "HASH"}],
		"AttributeDefinitions": [{"AttributeName": "k", "AttributeType": "N"}, {"AttributeName": "V", "AttributeType": "N"}],
		"GlobalSecondaryIndexes": [{"IndexName": "byVersion", "KeySchema": [{"AttributeName": "V", "KeyType": "HASH"}],
			"Projection": {"ProjectionType": "KEYS_ONLY"}}]}`, table)))
	return &register{
		name: table,
		write: func(key, version int) error {
			const put = `{"TableName": %q, "Item": {"k": {"N": "%d"}, "V": {"N": "%d"}, "padding": {"S": %q}}}`
			return p.callDynamo("PutItem", nil, fmt.Sprintf(put, table, key, version, padding(2000)))
		},
		read: func(key int) (int, error) {
			var out struct {
				Item struct {
					V struct {
						N int `json:",string"`
					}
				}
			}
			err := p.callDynamo("GetItem", &out, fmt.Sprintf(`{"TableName": %q, "Key": {"k": {"N": "%d"}}, "ConsistentRead": true}`, table, key))
			return out.Item.V.N, err
		},
	}
}

// peaks holds, for each resource, the most that either of two nodes used in each round.
type peaks map[string]*[soakRounds]int

func (all peaks) watch(nodes []*process, round int, until time.Time) {
	for ok := true; ok; ok = time.Now().Before(until) {
		for _, p := range nodes {
			for resource, used := range p.usage() {
				if all[resource] == nil {
					all[resource] = new([soakRounds]int)
				}
				all[resource][round] = max(all[resource][round], used)
			}
		}
		time.Sleep(min(time.Until(until), 5*time.Second))
	}
}

// TestSoak loads three nodes through both APIs. In each round it kills the third, restarts it,
// repairs, and takes and drills a backup. The other two run throughout, so their leaks add up.
func TestSoak(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("needs -soak, and Linux")
	}
	t.Setenv("ANILLO_PASSPHRASE", "a passphrase for the soak")
	// With little memory, there are many flushes and compactions, and the cache is soon full.
	nodes, repo := startCluster(t, 3, "--memory", "32MiB", "--slow-query=-1s"), t.TempDir()
	nodes[0].createTables(threeCopies)
	steady := []*register{cqlRegister(nodes[0], "writes", ""), cqlRegister(nodes[1], "conditions", " IF v != -1"), dynamoRegister(nodes[1], "items")}
	registers, clients := append(steady, dynamoRegister(nodes[2], "items-of-the-killed")), newLoad(t)
	clients.pace = soakPace
	for _, r := range registers {
		clients.repeat(r.step)
	}

	used, roundTime := peaks{}, *soakTime/soakRounds
	for round, start := 0, time.Now(); round < soakRounds && !t.Failed(); round, start = round+1, start.Add(roundTime) {
		nodes[2].kill()
		used.watch(nodes[:2], round, time.Now().Add(roundTime/4))
		nodes[2].start()
		for _, p := range nodes {
			p.awaitUp(3)
		}
		nodes[2].run("repair")
		nodes[0].run("backup", "create", "--repo", repo, "--kind", "full")
		if out, err := command(t.Context(), thisBuild, "backup", "drill", "--repo", repo).CombinedOutput(); err != nil {
			t.Fatalf("the drill: %v\n%s", err, out)
		}
		used.watch(nodes[:2], round, start.Add(roundTime))
		t.Logf("%s, after round %d: %v", time.Now().Format(time.TimeOnly), round+1, nodes[1].usage())
	}
	clients.stop()

	for resource, rounds := range used {
		t.Logf("%s: %v", resource, *rounds)
		if late := soakRounds * 2 / 3; slices.Max(rounds[late:]) > slices.Max(rounds[:late])*5/4 {
			t.Errorf("%s did not level off", resource)
		}
	}
	for _, r := range registers {
		t.Logf("%s: %d steps, of which %d failed", r.name, r.version, r.failures)
		if r.failures > r.version/2 || slices.Contains(steady, r) && r.failures > r.version/100 {
			t.Errorf("%s: too many failed", r.name)
		}
	}
	for _, step := range []func(*process){(*process).kill, func(p *process) { p.launch() }, func(p *process) { p.awaitReady().awaitUp(3) }} {
		for _, p := range nodes {
			step(p)
		}
	}
	for _, r := range registers {
		await(t, r.name+" can be read again", func() bool { _, err := r.read(0); return err == nil })
		r.wantAll(t)
	}
}
