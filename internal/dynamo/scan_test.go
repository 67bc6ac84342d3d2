package dynamo

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anillodb/anillo/internal/simulation"
	"github.com/anillodb/anillo/internal/vfs"
)

func TestAQueryEndsWithItsClientOrItsDeadline(t *testing.T) {
	withTable(t, []string{"a"}, func(c *simulation.Cluster, d *doors, n *simulation.Node) {
		c.Must(d.do(n, "CreateTable", nil, `{'TableName':'wide','BillingMode':'PAY_PER_REQUEST',
			'AttributeDefinitions':[{'AttributeName':'p','AttributeType':'S'},{'AttributeName':'s','AttributeType':'N'}],
			'KeySchema':[{'AttributeName':'p','KeyType':'HASH'},{'AttributeName':'s','KeyType':'RANGE'}]}`))
		for i := range 300 {
			c.Must(d.do(n, "PutItem", nil, `{'TableName':'wide','Item':{'p':{'S':'x'},'s':{'N':'%d'},'v':{'S':%q}}}`, i, strings.Repeat("v", 3000)))
		}
		c.Must(n.Replica.Store().Flush(c.T.Context(), d.server(n).catalog.Table("wide").ID))
		var reads atomic.Int64
		c.Disk("a").Intercept(func(_ context.Context, op vfs.Op, name string) error {
			if op == vfs.OpRead && strings.HasSuffix(name, ".sst") {
				reads.Add(1)
				time.Sleep(100 * time.Millisecond)
			}
			return nil
		})
		const query = `{"TableName":"wide","KeyConditionExpression":"p = :p","ExpressionAttributeValues":{":p":{"S":"x"}}`

		ctx, cancel := context.WithTimeout(c.T.Context(), time.Second)
		defer cancel()
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(query+"}"))
		r.Header.Set("X-Amz-Target", tablesTarget+"Query")
		d.server(n).ServeHTTP(httptest.NewRecorder(), r)
		if reads.Load() > 32 {
			c.T.Errorf("a query whose client went after 10 reads made %d", reads.Load())
		}
		for _, end := range []string{"}", `,"ConsistentRead":true,"ScanIndexForward":false}`} {
			if _, err := d.post(n, "Query", query+end); !is(err, "InternalServerError") || !strings.Contains(err.Error(), "timed out") {
				c.T.Errorf("%s: got %v", end, err)
			}
		}
	})
}
