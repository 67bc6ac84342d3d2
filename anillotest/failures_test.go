package anillotest_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/cql/value"
	"github.com/anillodb/anillo/internal/tools/client"
)

var anyRequest anillotest.Requests

// onEachSize runs steps on one node and on three. They inject through one node, and send requests to another.
func onEachSize(t *testing.T, steps func(t *testing.T, controlled, node *anillo.Node, size int)) {
	t.Parallel()
	for _, size := range []int{1, 3} {
		t.Run(fmt.Sprint(size, " nodes"), func(t *testing.T) {
			t.Parallel()
			patient := anillotest.Configure(func(c *anillo.Config) {
				c.ReadTimeout, c.WriteTimeout, c.DynamoDrain = time.Minute, time.Minute, time.Nanosecond
			})
			nodes := anillotest.NewCluster(t, size, patient, anillotest.CQL(fmt.Sprintf(`
				CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': %d};
				CREATE TABLE shop.lines (cart int, n int, note text, tags set<text>, owner text STATIC, PRIMARY KEY (cart, n));
				CREATE INDEX ON shop.lines (note);
				CREATE TABLE shop.hits (id int PRIMARY KEY, n counter)`, size)))
			steps(t, nodes[0], nodes[size-1], size)
		})
	}
}

func wantLeft(t *testing.T, node *anillo.Node, want int) {
	t.Helper()
	if got := anillotest.FailuresLeft(t, node); got != want {
		t.Fatalf("%d failures are left, want %d", got, want)
	}
}

func dial(t *testing.T, node *anillo.Node) *client.Conn {
	t.Helper()
	conn, err := client.Dial(t.Context(), node.CQLAddr(), client.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}

// A cqlSession answers each statement with text: its rows, read a few to a page, or its error's fields.
type cqlSession struct {
	*testing.T
	conn *client.Conn
}

func describeError(err error) string {
	e, ok := errors.AsType[*cqlerr.Error](err)
	if !ok {
		return fmt.Sprint(err)
	}
	return strings.TrimSpace(fmt.Sprintf("%v %v %d/%d %s", e.Code, coordinator.Consistency(e.Consistency), e.Received, e.Required, e.WriteType))
}

func (s cqlSession) run(level coordinator.Consistency, text string) string {
	var rows []string
	params := &protocol.Params{Consistency: uint16(level), PageSize: 2}
	for {
		res, err := s.conn.Query(s.Context(), text, params)
		if err != nil {
			return describeError(err)
		}
		for _, row := range res.Rows {
			cells := make([]string, len(row))
			for i, cell := range row {
				cells[i] = value.Literal(res.Columns[i].Type, cell)
			}
			rows = append(rows, strings.Join(cells, " "))
		}
		if params.PagingState = res.PagingState; res.PagingState == nil {
			return strings.Join(rows, "; ")
		}
	}
}

func (s cqlSession) want(level coordinator.Consistency, text, want string) {
	s.Helper()
	if got := s.run(level, text); got != want {
		s.Fatalf("%s at %v:\n got %s\nwant %s", text, level, got, want)
	}
}

func TestCQLFailures(t *testing.T) {
	onEachSize(t, func(t *testing.T, controlled, node *anillo.Node, size int) {
		for name, steps := range map[string]func(cqlSession, *anillo.Node, int){
			"applied": cqlTimeoutApplied, "refused": cqlRefusals, "stale": cqlStaleRead,
		} {
			t.Run(name, func(t *testing.T) {
				anillotest.Reset(t, controlled)
				steps(cqlSession{t, dial(t, node)}, controlled, size/2+1)
			})
		}
	})
}

func cqlTimeoutApplied(s cqlSession, node *anillo.Node, quorum int) {
	const level = coordinator.Quorum
	timeout := func(level, kind string) string {
		return fmt.Sprintf("WriteTimeout %s %d/%d %s", level, quorum-1, quorum, kind)
	}
	insert := func(cart int) string { return fmt.Sprintf("INSERT INTO shop.lines (cart, n) VALUES (%d, 0) ", cart) }
	anillotest.TimeOutApplied(s, node, 6, anillotest.Requests{Keyspace: "shop"})
	s.want(level, insert(1), timeout("QUORUM", "SIMPLE"))
	s.want(level, insert(1)+"IF NOT EXISTS", "false 1 0 null null null")
	s.want(level, "SELECT count(*) FROM shop.lines", "1")
	wantLeft(s.T, node, 5)
	s.want(level, insert(2)+"IF NOT EXISTS", timeout("SERIAL", "CAS"))
	s.want(level, "BEGIN BATCH "+insert(3)+insert(4)+"APPLY BATCH", timeout("QUORUM", "BATCH"))
	_, err := s.conn.Batch(s.Context(), protocol.UnloggedBatch, []string{insert(5), insert(6)}, &protocol.Params{Consistency: uint16(level)})
	if got := describeError(err); got != timeout("QUORUM", "UNLOGGED_BATCH") {
		s.Errorf("a BATCH message: %s", got)
	}
	for range 2 {
		s.want(level, "UPDATE shop.hits SET n = n + 1 WHERE id = 1", timeout("QUORUM", "COUNTER"))
	}
	s.want(level, insert(7), "")
	s.want(level, "SELECT count(*) FROM shop.lines", "7")
	s.want(level, "SELECT n FROM shop.hits", "2")
}

func cqlRefusals(s cqlSession, node *anillo.Node, quorum int) {
	const level, insert = coordinator.Quorum, "INSERT INTO shop.lines (cart, n) VALUES (1, 0)"
	short := fmt.Sprintf("%d/%d", quorum-1, quorum)
	anillotest.Conflict(s, node, 1, anyRequest)
	if _, err := query(s.T, node, level, "CREATE KEYSPACE other WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}"); err != nil {
		s.Fatal(err)
	}
	anillotest.Throttle(s, node, 1, anillotest.Requests{Keyspace: "other"})
	anillotest.PartialBatch(s, node, 1, anyRequest)
	anillotest.Unavailable(s, node, 4, anillotest.Requests{Table: "lines"})
	s.want(level, "UPDATE shop.hits SET n = n + 1 WHERE id = 1", "")
	s.want(level, insert, "Unavailable QUORUM "+short)
	s.want(level, insert+" IF NOT EXISTS", "WriteTimeout SERIAL "+short+" CAS")
	s.want(level, insert+" IF NOT EXISTS", "Unavailable SERIAL "+short)
	s.want(coordinator.Any, "DELETE FROM shop.lines WHERE cart = 9", "")
	s.want(coordinator.LocalOne, "SELECT * FROM shop.lines", "Unavailable LOCAL_ONE 0/1")
	s.want(coordinator.All, "SELECT * FROM shop.lines", fmt.Sprintf("Unavailable ALL %d/%d", 2*quorum-2, 2*quorum-1))
	s.want(level, "SELECT * FROM shop.lines", "")
	wantLeft(s.T, node, 2)
}

// cqlStaleRead expects of each kind of query the answer that it had before the writes.
func cqlStaleRead(s cqlSession, node *anillo.Node, _ int) {
	const level = coordinator.Quorum
	for i := range 20 {
		s.want(level, fmt.Sprintf("INSERT INTO shop.lines (cart, n, note, tags, owner) VALUES (%d, %d, 'n%d', {'a'}, 'ann')", i/5, i%5, i%2), "")
	}
	s.want(level, "DELETE FROM shop.lines WHERE cart = 1 AND n > 0 AND n < 3", "")
	s.want(level, "UPDATE shop.hits SET n = n + 1 WHERE id = 1", "")
	before := map[string]string{}
	for _, rest := range []string{
		"hits", "lines", "lines WHERE cart = 1", "lines WHERE cart = 1 ORDER BY n DESC", "lines WHERE cart = 2 AND n >= 2 LIMIT 1",
		"lines WHERE cart IN (0, 3, 9) AND n = 1", "lines WHERE cart = 9", "lines WHERE note = 'n1'", "lines WHERE token(cart) > 0",
	} {
		before["SELECT * FROM shop."+rest] = s.run(level, "SELECT * FROM shop."+rest)
	}
	anillotest.StaleRead(s, node, 1000, anyRequest)
	s.want(level, "DELETE FROM shop.lines WHERE cart IN (2, 3)", "")
	s.want(level, "UPDATE shop.lines SET note = 'new', tags = tags + {'b'} WHERE cart IN (1, 9) AND n = 3", "")
	s.want(level, "UPDATE shop.hits SET n = n + 1 WHERE id = 1", "")
	for text, old := range before {
		s.want(coordinator.One, text, old)
		if got := s.run(level, text); got == old {
			s.Errorf("%s at QUORUM is still %s", text, got)
		}
	}
	anillotest.CancelFailures(s, node)
	anillotest.StaleRead(s, node, 1, anillotest.Requests{Table: "shop.hits"})
	s.want(coordinator.All, "UPDATE shop.hits SET n = n + 1 WHERE id = 1", "")
	s.want(coordinator.LocalOne, "SELECT n FROM shop.hits WHERE id = 1", "2")
	s.want(coordinator.LocalOne, "SELECT n FROM shop.hits WHERE id = 1", "3")
}

func eventually(done func() bool) {
	for !done() {
		time.Sleep(time.Millisecond)
	}
}

func TestLatencyHoldsOnlyItsOwnReplyAndEndsWithTheNode(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, shop("1"))
	wantReply(t, node, "CreateTable", createNotes, "TableArn")
	conn := dial(t, node)
	var inserts []*client.Statement
	for _, table := range []string{"carts", "users"} {
		insert, err := conn.Prepare(t.Context(), "INSERT INTO shop."+table+" (id) VALUES (1)")
		if err != nil {
			t.Fatal(err)
		}
		inserts = append(inserts, insert)
	}
	anillotest.Latency(t, node, 1, anillotest.Requests{Table: "carts"}, 2*time.Minute)
	anillotest.Latency(t, node, 1, anillotest.Requests{Table: "notes", Only: "write"}, 2*time.Minute)
	replies := make(chan string, 2)
	go func() { replies <- dynamo(t, node, "PutItem", putNote) }()
	go func() {
		for _, insert := range inserts {
			conn.Queue(insert, &protocol.Params{Consistency: uint16(coordinator.One)})
		}
		replies <- fmt.Sprint(conn.Flush(t.Context()))
	}()
	// The second insert is behind the delayed one on its connection.
	s := cqlSession{t, dial(t, node)}
	eventually(func() bool { return s.run(coordinator.One, "SELECT id FROM shop.users") == "1" })
	eventually(func() bool { return strings.Contains(dynamo(t, node, "Scan", notes), `"Count":1`) })
	wantLeft(t, node, 0)
	if len(replies) > 0 {
		t.Fatalf("a reply was not delayed: %s", <-replies)
	}
	anillotest.Stop(t, node)
	for range 2 {
		if got := <-replies; got != "{}" && got != "[<nil> <nil>] <nil>" {
			t.Errorf("a delayed reply is %s", got)
		}
	}
}

func TestAnInvalidRequestMeetsATimeoutOrAThrottle(t *testing.T) {
	t.Parallel()
	w := worker{t, anillotest.New(t), ""}
	w.want("CreateTable", createTasks, "TableArn")
	const keyless = `{"TableName": "tasks", "Key": {"other": {"S": "a"}}}`
	anillotest.Unavailable(t, w.node, 1, anillotest.Requests{})
	anillotest.Throttle(t, w.node, 2, anillotest.Requests{})
	w.want("GetItem", `{"TableName": "none", "Key": {"id": {"S": "a"}}}`, "ResourceNotFoundException")
	w.want("GetItem", keyless, "ProvisionedThroughputExceededException")
	w.want("BatchExecuteStatement", `{"Statements": [{"Statement": "SELECT * FROM tasks"}]}`, "ProvisionedThroughputExceeded")
	w.want("GetItem", keyless, "ValidationException")
	w.want("Scan", tasks, "ServiceUnavailable")
}

func TestAScopeCountsAndCancelsItsOwnFailures(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, shop("1"), anillotest.Namespaces())
	anillotest.Throttle(t, node, 2, anillotest.Requests{Namespace: "one"})
	anillotest.Throttle(t, node, 5, anillotest.Requests{Keyspace: "shop"})
	scope := anillotest.Scope{Keyspace: "shop"}
	if left := scope.FailuresLeft(t, node); left != 5 {
		t.Errorf("the keyspace has %d failures left, want 5", left)
	}
	scope.CancelFailures(t, node)
	if _, err := query(t, node, coordinator.One, "SELECT * FROM shop.carts"); err != nil {
		t.Error(err)
	}
	if left := anillotest.FailuresLeft(t, node); left != 2 {
		t.Errorf("the node has %d failures left, want 2", left)
	}
}
