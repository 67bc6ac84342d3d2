package dynamo

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/invariants"
	"github.com/anillodb/anillo/internal/simulation"
)

// A discarder is a ResponseWriter that allocates nothing.
type discarder struct {
	header http.Header
	status int
}

func (d *discarder) Header() http.Header         { return d.header }
func (d *discarder) WriteHeader(status int)      { d.status = status }
func (d *discarder) Write(p []byte) (int, error) { return len(p), nil }

func TestHotPathsAllocateLittle(t *testing.T) {
	if invariants.Race {
		t.Skip("the race detector makes pools drop their items")
	}
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		c.Must(d.do(n, "CreateTable", nil, `{'TableName':'hot','BillingMode':'PAY_PER_REQUEST',
			'KeySchema':[{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'c','KeyType':'RANGE'}],
			'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'S'},{'AttributeName':'c','AttributeType':'N'}]}`))
		for i := range 20 {
			c.Must(d.do(n, "PutItem", nil, `{'TableName':'hot','Item':{'p':{'S':'key'},'c':{'N':'%d'},'v':{'S':'text'}}}`, i))
		}
		for _, path := range []struct {
			operation, body string
			most            float64
		}{
			{"GetItem", `{"TableName":"hot","ConsistentRead":true,"Key":{"p":{"S":"key"},"c":{"N":"7"}}}`, 16},
			{"Query", `{"TableName":"hot","ConsistentRead":true,"KeyConditionExpression":"p = :p","ExpressionAttributeValues":{":p":{"S":"key"}}}`, 37},
			{"ExecuteStatement", `{"Statement":"SELECT * FROM hot WHERE p = ? AND c = ?","Parameters":[{"S":"key"},{"N":"7"}]}`, 80},
			{"PutItem", `{"TableName":"hot","Item":{"p":{"S":"key"},"c":{"N":"7"},"v":{"S":"text"}}}`, 25},
		} {
			body, w := strings.NewReader(""), &discarder{header: http.Header{}}
			r := httptest.NewRequestWithContext(c.T.Context(), http.MethodPost, "/", nil)
			r.Body, r.ContentLength = io.NopCloser(body), int64(len(path.body))
			r.Header.Set("X-Amz-Target", tablesTarget+path.operation)
			got := testing.AllocsPerRun(1000, func() {
				body.Reset(path.body)
				d.server(n).ServeHTTP(w, r)
			})
			if w.status != http.StatusOK || got > path.most {
				c.T.Errorf("%s: status %d and %v allocations, want at most %v", path.operation, w.status, got, path.most)
			}
		}
	})
}
