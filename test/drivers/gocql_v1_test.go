package drivers_test

import (
	"fmt"
	"io"
	"log"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
)

// gocql v1 decodes rows by the columns that it was given when it prepared, whatever a reply says,
// and all its connections to a node share that copy.

var users = anillotest.CQL(`
CREATE KEYSPACE app WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 3};
CREATE TYPE app.place (city text);
CREATE TABLE app.users (k int PRIMARY KEY, email text, home frozen<place>, name text);
INSERT INTO app.users (k, email, home, name) VALUES (1, 'a@example.com', {city: 'Oslo'}, 'A');`)

const selectUser = "SELECT * FROM users WHERE k = ?"

type fields = map[string]any

type sessionV1 struct {
	*gocql.Session
	t *testing.T
}

func connectV1(t *testing.T, node *anillo.Node, version int) sessionV1 {
	t.Helper()
	config := gocql.NewCluster(node.CQLAddr())
	config.Keyspace, config.ProtoVersion, config.NumConns = "app", version, 3
	config.Timeout, config.ReconnectInterval = time.Minute, 20*time.Millisecond
	config.Logger = log.New(io.Discard, "", 0)
	s, err := config.CreateSession()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return sessionV1{s, t}
}

func (s sessionV1) exec(text string, values ...any) {
	s.t.Helper()
	if err := s.Query(text, values...).Exec(); err != nil {
		s.t.Fatalf("%s: %v", text, err)
	}
}

// expectUser reads often enough to ask every node, on several connections.
func (s sessionV1) expectUser(want fields) {
	s.t.Helper()
	for range 18 {
		got := fields{}
		if err := s.Query(selectUser, 1).MapScan(got); err != nil || !reflect.DeepEqual(got, want) {
			s.t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	}
}

func TestGocqlV1FollowsTheSchemaOnACluster(t *testing.T) {
	t.Parallel()
	nodes := anillotest.NewCluster(t, 3, users)
	s, other := connectV1(t, nodes[0], 4), connectV1(t, nodes[1], 3)
	user := fields{"k": 1, "email": "a@example.com", "home": fields{"city": "Oslo"}, "name": "A"}
	check := func() {
		t.Helper()
		s.expectUser(user)
		other.expectUser(user)
	}
	const moveHome, setEmail = "UPDATE users SET home = ? WHERE k = 1", "UPDATE users SET email = ? WHERE k = 1"
	for range nodes {
		s.exec(moveHome, user["home"])
		s.exec(setEmail, user["email"])
	}
	check()

	s.exec("ALTER TABLE users ADD address text")
	s.exec("UPDATE users SET address = 'Storgata' WHERE k = 1")
	user["address"] = "Storgata"
	check()

	s.exec("ALTER TYPE place ADD zip text")
	user["home"] = fields{"city": "Oslo", "zip": "0155"}
	s.exec(moveHome, user["home"])
	check()

	s.exec("ALTER TABLE users DROP name")
	delete(user, "name")
	check()
	seen := fields{}
	applied, err := s.Query("INSERT INTO users (k) VALUES (?) IF NOT EXISTS", 1).MapScanCAS(seen)
	if applied || err != nil || !reflect.DeepEqual(seen, user) {
		t.Errorf("the conditional write saw %v: %t, %v", seen, applied, err)
	}

	s.exec("DROP TABLE users")
	s.exec("CREATE TABLE users (k bigint PRIMARY KEY, email int)")
	batch := s.NewBatch(gocql.LoggedBatch)
	batch.Query(setEmail, "1234")
	if err := s.ExecuteBatch(batch); err != nil {
		t.Fatal(err)
	}
	user = fields{"k": int64(1), "email": 1234}
	check()
}

func TestGocqlV1ReadsNoWrongValueWhileColumnsAreAdded(t *testing.T) {
	t.Parallel()
	s := connectV1(t, anillotest.New(t, users), 4)
	var done atomic.Bool
	var readers sync.WaitGroup
	defer readers.Wait()
	defer done.Store(true)
	for range 16 {
		readers.Go(func() {
			for !done.Load() {
				got := fields{}
				if err := s.Query(selectUser, 1).Consistency(gocql.One).MapScan(got); err != nil || got["name"] != "A" {
					t.Errorf("got %v, %v", got, err)
					return
				}
			}
		})
	}
	for i := range 20 {
		s.exec(fmt.Sprintf("ALTER TABLE users ADD a%d text", i))
	}
}

func TestGocqlV1FollowsTheSchemaAcrossARestart(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, users)
	s := connectV1(t, node, 4)
	s.SetConsistency(gocql.One)
	user := fields{"k": 1, "email": "a@example.com", "home": fields{"city": "Oslo"}, "name": "A"}
	s.expectUser(user)
	s.exec("ALTER TABLE users ADD address text")
	user["address"] = ""

	quicker := connectV1(t, anillotest.Restart(t, node), 4)
	quicker.SetConsistency(gocql.One)
	quicker.expectUser(user)
	for deadline := time.Now().Add(time.Minute); s.Query("SELECT k FROM users").Exec() != nil; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the driver did not reconnect")
		}
	}
	s.expectUser(user)
}
