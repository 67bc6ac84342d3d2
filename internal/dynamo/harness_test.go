package dynamo

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/anillodb/anillo/internal/dynamo/store"
	"github.com/anillodb/anillo/internal/simulation"
)

// doors runs the API on every node of a simulated cluster.
type doors struct {
	throttle bool
	servers  sync.Map // by *simulation.Node
	// sign, if set, is given each request before it is sent.
	sign func(r *http.Request, body string)
}

func (d *doors) attach(n *simulation.Node) (detach func()) {
	logger := slog.New(slog.DiscardHandler)
	items := store.Open(store.Config{Cluster: n.Cluster, Coordinator: n.Coordinator, Now: n.Now, Logger: logger})
	d.servers.Store(n, New(Config{Store: items, Throttle: d.throttle, Now: n.Now, Logger: logger}))
	return items.Close
}

func (d *doors) server(n *simulation.Node) *Server {
	s, _ := d.servers.Load(n)
	return s.(*Server)
}

// withTable runs f on some nodes that have an empty table "tab" with a stream.
func withTable(t *testing.T, names []string, f func(*simulation.Cluster, *doors, *simulation.Node)) {
	simulation.Test(t, 1, func(c *simulation.Cluster) {
		d := &doors{}
		c.Attach = d.attach
		c.Grow("dc", names...)
		n := c.Node(names[0])
		c.Must(d.do(n, "CreateTable", nil, `{'TableName':'tab','BillingMode':'PAY_PER_REQUEST',`+simpleKey+
			`,'StreamSpecification':{'StreamEnabled':true,'StreamViewType':'KEYS_ONLY'}}`))
		c.Settle()
		f(c, d, n)
	})
}

// An apiError is an exception as a client sees it.
type apiError struct{ name, body string }

func (e *apiError) Error() string { return e.name + ": " + e.body }

// post sends a request's JSON and returns the reply's.
func (d *doors) post(n *simulation.Node, operation, body string) (reply []byte, err error) {
	target := tablesTarget + operation
	if operations[target] == nil {
		target = streamsTarget + operation
	}
	w := httptest.NewRecorder()
	err = n.Do(func(ctx context.Context) error {
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(body))
		r.Header.Set("X-Amz-Target", target)
		if d.sign != nil {
			d.sign(r, body)
		}
		d.server(n).ServeHTTP(w, r)
		return nil
	})
	if err != nil || w.Code == http.StatusOK {
		return w.Body.Bytes(), err
	}
	var e struct {
		Type string `json:"__type"`
	}
	err = json.Unmarshal(w.Body.Bytes(), &e)
	_, name, _ := strings.Cut(e.Type, "#")
	return w.Body.Bytes(), cmp.Or[error](err, &apiError{name, w.Body.String()})
}

// do formats a request, in which ' stands for ", and decodes the reply into out.
func (d *doors) do(n *simulation.Node, operation string, out any, format string, args ...any) error {
	reply, err := d.post(n, operation, fmt.Sprintf(strings.ReplaceAll(format, "'", `"`), args...))
	if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(reply, out)
}

type streamRecord struct {
	EventName    string
	UserIdentity json.RawMessage
	Dynamodb     struct{ Keys, OldImage, NewImage json.RawMessage }
}

// records reads a table's latest stream, shard by shard and a few records at a time.
func (d *doors) records(n *simulation.Node, table string) (all []streamRecord, err error) {
	var listed struct{ Streams []struct{ StreamArn string } }
	if err := d.do(n, "ListStreams", &listed, `{'TableName':%q}`, table); err != nil || len(listed.Streams) == 0 {
		return nil, err
	}
	arn := listed.Streams[len(listed.Streams)-1].StreamArn
	var described struct {
		StreamDescription struct{ Shards []struct{ ShardID string } }
	}
	err = d.do(n, "DescribeStream", &described, `{'StreamArn':%q}`, arn)
	for _, shard := range described.StreamDescription.Shards {
		var start struct{ ShardIterator string }
		err = cmp.Or(err, d.do(n, "GetShardIterator", &start, `{'StreamArn':%q,'ShardId':%q,'ShardIteratorType':'TRIM_HORIZON'}`, arn, shard.ShardID))
		for iterator := start.ShardIterator; err == nil && iterator != ""; {
			var got struct {
				Records           []streamRecord
				NextShardIterator string
			}
			if err = d.do(n, "GetRecords", &got, `{'ShardIterator':%q,'Limit':7}`, iterator); len(got.Records) == 0 {
				break
			}
			all, iterator = append(all, got.Records...), got.NextShardIterator
		}
	}
	return all, err
}
