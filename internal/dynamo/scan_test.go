package dynamo

import (
	"context"
	"encoding/base64"
	"math/rand/v2"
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
		value, noise := make([]byte, 3000), rand.NewChaCha8([32]byte{})
		for i := range 300 {
			_, _ = noise.Read(value) // it cannot fail
			c.Must(d.do(n, "PutItem", nil, `{'TableName':'wide','Item':{'p':{'S':'x'},'s':{'N':'%d'},'v':{'B':%q}}}`, i, base64.StdEncoding.EncodeToString(value)))
		}
		c.Must(n.Replica.Store().Flush(c.T.Context(), d.server(n).store.Catalog.Table("wide").ID))
		var reads atomic.Int64
		delay := 250 * time.Millisecond
		c.Disk("a").Intercept(func(_ context.Context, op vfs.Op, name string) error {
			if op == vfs.OpRead && strings.HasSuffix(name, ".sst") {
				reads.Add(1)
				time.Sleep(delay)
			}
			return nil
		})
		const query = `{"TableName":"wide","KeyConditionExpression":"p = :p","ExpressionAttributeValues":{":p":{"S":"x"}}`

		ctx, cancel := context.WithTimeout(c.T.Context(), time.Second)
		defer cancel()
		r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(query+"}"))
		r.Header.Set("X-Amz-Target", tablesTarget+"Query")
		d.server(n).ServeHTTP(httptest.NewRecorder(), r)
		if reads.Load() > 8 {
			c.T.Errorf("a query whose client went after 4 reads made %d", reads.Load())
		}
		delay = 2 * time.Second
		for _, end := range []string{"}", `,"ConsistentRead":true,"ScanIndexForward":false}`} {
			if _, err := d.post(n, "Query", query+end); !is(err, "InternalServerError") || !strings.Contains(err.Error(), "timed out") {
				c.T.Errorf("%s: got %v", end, err)
			}
		}
	})
}
