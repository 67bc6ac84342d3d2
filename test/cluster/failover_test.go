package cluster_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/aws/smithy-go"
)

// failoverClient uses all the nodes in turn, as an application does. A request goes on to the next node
// if it was never sent, or if it is idempotent and its connection broke. An error from a node is final.
func failoverClient(t *testing.T, nodes ...*process) *client {
	config := cqlConfig(nodes...)
	config.RetryPolicy = nextHostIfBroken{&gocql.SimpleRetryPolicy{NumRetries: len(nodes)}}
	config.ReconnectInterval = 500 * time.Millisecond
	session, err := config.CreateSession()
	must(t, err)
	t.Cleanup(session.Close)
	return newClient("any node", session, nodes[0].ip, &loadBalancer{nodes: nodes})
}

// nextHostIfBroken is asked only about idempotent statements.
type nextHostIfBroken struct{ gocql.RetryPolicy }

func (nextHostIfBroken) GetRetryType(err error) gocql.RetryType {
	if _, answered := errors.AsType[gocql.RequestError](err); answered {
		return gocql.Rethrow
	}
	return gocql.RetryNextHost
}

// loadBalancer stands where one would in front of the DynamoDB ports, since the SDK takes one endpoint.
type loadBalancer struct {
	nodes []*process
	sent  atomic.Int64
}

// TransactWriteItems is idempotent by the token that the SDK adds.
var idempotentOperations = []string{"GetItem", "Query", "Scan", "TransactGetItems", "TransactWriteItems"}

func (b *loadBalancer) RoundTrip(request *http.Request) (response *http.Response, err error) {
	body, err := io.ReadAll(request.Body)
	request.Body.Close()
	if err != nil {
		return nil, err
	}
	_, operation, _ := strings.Cut(request.Header.Get("X-Amz-Target"), ".")
	first := int(b.sent.Add(1))
	for i := range b.nodes {
		attempt := request.Clone(request.Context())
		attempt.URL.Host = b.nodes[(first+i)%len(b.nodes)].ip + ":8000"
		attempt.Host = attempt.URL.Host
		// With GetBody, net/http opens another connection when it finds an idle one closed.
		attempt.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		attempt.Body, _ = attempt.GetBody()
		response, err = httpClient.Transport.RoundTrip(attempt)
		if err == nil || outcomeOf(err) != unsent && !slices.Contains(idempotentOperations, operation) {
			break
		}
	}
	return response, err
}

// isInterruptedWrite reports whether a failover client's request was a conditional write, counter
// update or DynamoDB write whose outcome is unknown. The released binary does that to those that are
// under way as it stops, and no driver may send them again.
func isInterruptedWrite(err error) bool {
	if call, ok := errors.AsType[*smithy.OperationError](err); ok {
		return outcomeOf(err) == unknown && slices.Contains([]string{"PutItem", "DeleteItem", "TransactWriteItems"}, call.Operation())
	}
	if timeout, ok := errors.AsType[*gocql.RequestErrWriteTimeout](err); ok {
		return timeout.WriteType == "CAS" || timeout.WriteType == "COUNTER"
	}
	if answer, ok := errors.AsType[gocql.RequestError](err); ok {
		return answer.Code() == gocql.ErrCodeCASWriteUnknown
	}
	// An idempotent statement would have gone on to the next node.
	return outcomeOf(err) == unknown && !errors.Is(err, gocql.ErrTimeoutNoResponse)
}
