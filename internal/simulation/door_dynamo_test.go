package simulation_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/simulation"
)

const (
	tablesAPI  = "DynamoDB_20120810."
	streamsAPI = "DynamoDBStreams_20120810."
)

// Parts of a table's definition.
const (
	onDemand   = `'BillingMode':'PAY_PER_REQUEST'`
	withStream = `'StreamSpecification':{'StreamEnabled':true,'StreamViewType':'NEW_AND_OLD_IMAGES'}`
	projectAll = `'Projection':{'ProjectionType':'ALL'}`
)

// dynamo sends a node's DynamoDB server a request, in which ' stands for ", and decodes the
// reply into out. An exception comes back as a *fault.Error.
func (s *storm) dynamo(n *simulation.Node, c class, target string, out any, format string, args ...any) request {
	return s.dynamoAs("", n, c, target, out, format, args...)
}

// dynamoAs is dynamo in the namespace of an access key, unless that is empty.
func (s *storm) dynamoAs(key string, n *simulation.Node, c class, target string, out any, format string, args ...any) request {
	body := fmt.Sprintf(strings.ReplaceAll(format, "'", `"`), args...)
	_, operation, _ := strings.Cut(target, ".")
	return s.do(n, request{class: c, what: operation + " " + body}, func(ctx context.Context) error {
		r, err := http.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(body))
		if err != nil {
			return err
		}
		r.Header.Set("X-Amz-Target", target)
		w := httptest.NewRecorder()
		server := s.doorsOf(n).dynamo
		if key != "" {
			r.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+key+"/")
			server = s.doorsOf(n).namespaced
		}
		server.ServeHTTP(w, r)
		switch {
		case w.Code != http.StatusOK:
			return exception(w.Body.Bytes())
		case out == nil:
			return nil
		}
		return json.Unmarshal(w.Body.Bytes(), out)
	})
}

func exception(body []byte) error {
	var e struct {
		Type    string `json:"__type"`
		Message string
	}
	if err := json.Unmarshal(body, &e); err != nil {
		return err
	}
	_, name, _ := strings.Cut(e.Type, "#")
	return fault.New(fault.Type(name), "%s", e.Message)
}

// defineItems changes a DynamoDB table in the healthy cluster.
func (s *storm) defineItems(operation, body string) {
	s.Must(s.dynamo(s.Nodes()[0], ddl, tablesAPI+operation, nil, "%s", strings.ReplaceAll(body, "'", `"`)).err)
}

// A number is a DynamoDB attribute. One that is missing is zero.
type number struct{ N string }

func (n number) value() int64 {
	v, _ := strconv.ParseInt(n.N, 10, 64)
	return v
}

// scanItems returns the JSON of the items of a table, or of one of its indexes, sorted.
func (s *storm) scanItems(n *simulation.Node, table, index string, consistent bool) ([]string, request) {
	return s.scanItemsAs("", n, table, index, consistent)
}

func (s *storm) scanItemsAs(key string, n *simulation.Node, table, index string, consistent bool) (items []string, r request) {
	how := fmt.Sprintf(`"ConsistentRead":%t`, consistent)
	if index != "" {
		how += fmt.Sprintf(`,"IndexName":%q`, index)
	}
	var out struct{ Items []json.RawMessage }
	r = s.dynamoAs(key, n, bulk, tablesAPI+"Scan", &out, `{'TableName':%q,%s}`, table, how)
	for _, item := range out.Items {
		items = append(items, string(item))
	}
	slices.Sort(items)
	return items, r
}
