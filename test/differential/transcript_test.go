package differential

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/protocol"
	"github.com/anillodb/anillo/internal/tools/client"
)

// A transcript is what one server of one node said to a script, a line for each step.
type transcript struct {
	t       *testing.T
	address string
	admin   *client.Conn
	lines   []string
}

// A knownLine is a step that Anillo answers otherwise on purpose. docs/compatibility.md lists each.
type knownLine struct{ cause, ours, theirs string }

// compareScript compares Anillo's transcript with Cassandra's in testdata.
func compareScript(t *testing.T, name string, script func(*transcript), known ...knownLine) {
	if *cassandra != "" {
		record(t, name, play(t, *cassandra, script))
	}
	compareWithRecord(t, name, play(t, anillotest.New(t).CQLAddr(), script), known...)
}

func play(t *testing.T, address string, script func(*transcript)) []string {
	tr := &transcript{t: t, address: address, admin: connect(t, address)}
	script(tr)
	return tr.lines
}

func record(t *testing.T, name string, lines []string) {
	if err := os.WriteFile(filepath.Join("testdata", name), []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
}

func compareWithRecord(t *testing.T, name string, ours []string, known ...knownLine) {
	path := filepath.Join("testdata", name)
	recorded, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	theirs := strings.Split(strings.TrimSuffix(string(recorded), "\n"), "\n")
	if len(ours) != len(theirs) {
		t.Fatalf("the script has %d steps and %s has %d: record it with -cassandra", len(ours), path, len(theirs))
	}
	excused := map[string]int{}
	for i := range ours {
		if ours[i] == theirs[i] {
			continue
		}
		k := slices.IndexFunc(known, func(k knownLine) bool {
			return regexp.MustCompile(k.ours).MatchString(ours[i]) && regexp.MustCompile(k.theirs).MatchString(theirs[i])
		})
		if k < 0 {
			t.Errorf("%s:%d\nAnillo:    %s\nCassandra: %s", path, i+1, ours[i], theirs[i])
		} else {
			excused[known[k].cause]++
		}
	}
	for _, k := range known {
		if excused[k.cause] == 0 {
			t.Errorf("no longer a difference: %s", k.cause)
		}
	}
}

func (tr *transcript) add(format string, args ...any) {
	tr.lines = append(tr.lines, fmt.Sprintf(format, args...))
}

func (tr *transcript) dial(version protocol.Version) *client.Conn {
	conn, err := client.Dial(tr.t.Context(), tr.address, client.Options{Version: version})
	tr.must(err)
	tr.t.Cleanup(func() { conn.Close() })
	return conn
}

func (tr *transcript) must(err error) {
	tr.t.Helper()
	if err != nil {
		tr.t.Fatalf("%s: %v", tr.address, err)
	}
}

// setUp runs statements that are no part of the transcript.
func (tr *transcript) setUp(texts ...string) {
	tr.t.Helper()
	for _, text := range texts {
		_, err := tr.admin.Query(tr.t.Context(), text, atOne())
		tr.must(err)
	}
}

const oneReplica = "{'class': 'SimpleStrategy', 'replication_factor': 1}"

// useNewKeyspace replaces a keyspace with an empty one.
func (tr *transcript) useNewKeyspace(name, replication string) {
	tr.setUp("DROP KEYSPACE IF EXISTS "+name, "CREATE KEYSPACE "+name+" WITH replication = "+replication, "USE "+name)
}

func atOne(values ...[]byte) *protocol.Params {
	return &protocol.Params{Consistency: uint16(coordinator.One), Values: values}
}

// outcome names the class of an error, with all that a retry policy is told of it.
func (tr *transcript) outcome(err error) string {
	e, refused := errors.AsType[*cqlerr.Error](err)
	switch {
	case !refused:
		tr.must(err)
		return "ok"
	case e.Code == cqlerr.CodeUnavailable:
		return fmt.Sprintf("Unavailable(%s, %d of %d)", coordinator.Consistency(e.Consistency), e.Received, e.Required)
	default:
		return e.Code.String()
	}
}
