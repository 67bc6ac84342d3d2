package dynamo

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/simulation"
)

// TestScripts runs each file of testdata on one node and on three. A command is
// an operation, with a request on each line that starts with a brace, or one of:
//
//	skip DURATION    move the clock forward, and let background work catch up
//	records TABLE    print the table's latest stream
//
// An operation takes "quiet" to print only errors, or show=A.B to print one part of each reply.
// In a request, <<TEXT*N>> stands for N times the text.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata/scripts", func(t *testing.T, path string) {
		for _, names := range [][]string{{"a"}, {"a", "b", "c"}} {
			simulation.Test(t, 1, func(c *simulation.Cluster) {
				s := script{doors: &doors{}, cluster: c}
				c.Attach = s.attach
				c.Grow("dc", names...)
				datadriven.RunTest(c.T, path, s.run)
			})
		}
	})
}

type script struct {
	*doors
	cluster *simulation.Cluster
	skipped time.Duration
}

func (s *script) run(t *testing.T, d *datadriven.TestData) string {
	var out strings.Builder
	n := s.cluster.Nodes()[0]
	switch d.Cmd {
	case "skip":
		by, err := time.ParseDuration(d.CmdArgs[0].Key)
		s.cluster.Must(err)
		s.skipped += by
		for _, n := range s.cluster.Nodes() {
			n.Skew(s.skipped)
		}
		time.Sleep(10 * time.Second)
	case "records":
		records, err := s.records(n, d.CmdArgs[0].Key)
		s.cluster.Must(err)
		for _, r := range records {
			fmt.Fprintf(&out, "%s %s old=%s new=%s%s\n", r.EventName, r.Dynamodb.Keys, r.Dynamodb.OldImage, r.Dynamodb.NewImage, r.UserIdentity)
		}
	default:
		for request := range strings.SplitSeq(d.Input[1:], "\n{") {
			reply, err := s.post(n, d.Cmd, "{"+expand(request))
			out.WriteString(render(t, d, reply, err))
			time.Sleep(100 * time.Millisecond) // for the replica that a quorum did not wait for
		}
	}
	return out.String()
}

var repetition = regexp.MustCompile(`<<(.*?)\*(\d+)>>`)

func expand(request string) string {
	return repetition.ReplaceAllStringFunc(request, func(match string) string {
		parts := repetition.FindStringSubmatch(match)
		n, _ := strconv.Atoi(parts[2])
		return strings.Repeat(parts[1], n)
	})
}

func render(t *testing.T, d *datadriven.TestData, reply jsontext.Value, err error) string {
	var members map[string]json.RawMessage
	if e, ok := err.(*apiError); ok && json.Unmarshal(reply, &members) == nil { //nolint:errorlint // post does not wrap it
		return fmt.Sprintf("%s %s%s%s%s\n", e.name, members["message"], members["Message"], members["Item"], members["CancellationReasons"])
	} else if err != nil {
		t.Fatal(err)
	}
	var show string
	d.MaybeScanArgs(t, "show", &show)
	for name := range strings.FieldsFuncSeq(show, func(r rune) bool { return r == '.' }) {
		if err := json.Unmarshal(reply, &members); err != nil {
			t.Fatal(err)
		}
		reply, members = jsontext.Value(members[name]), nil
	}
	if d.HasArg("quiet") {
		return ""
	}
	if err := reply.Canonicalize(); err != nil {
		t.Fatalf("%q: %v", reply, err)
	}
	return string(reply) + "\n"
}
