package dynamo

import (
	"testing"

	"github.com/go-json-experiment/json"
)

// An SDK sends a batch's unprocessed members again just as they come back.
func TestUnprocessedMembersRepeatTheRequest(t *testing.T) {
	for request, members := range map[string]any{
		`{"tab":{"Keys":[{"p":{"B":"AQ=="}}],"ConsistentRead":false,"ExpressionAttributeNames":{"#v":"v"},"ProjectionExpression":"#v"}}`: new(map[string]batchRead),
		`{"tab":[{"PutRequest":{"Item":{"p":{"S":"a"},"v":{"L":[]}}}},{"DeleteRequest":{"Key":{"p":{"N":"1"}}}}]}`:                       new(map[string][]batchWrite),
	} {
		if err := json.Unmarshal([]byte(request), members); err != nil {
			t.Fatal(err)
		}
		c := call{reply: []byte("{")}
		if err := c.finish(members); err != nil || string(c.reply) != request {
			t.Errorf("%s came back as %s, error %v", request, c.reply, err)
		}
	}
}
