package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/anillodb/anillo/internal/admin"
)

func (p *process) control(route string) error {
	api := admin.NewClient(p.ip+":7080", nil)
	defer api.Close()
	return api.Post(p.t.Context(), "/api/test/"+route, nil, nil)
}

func TestAStateIsRestoredOnEveryProcess(t *testing.T) {
	t.Parallel()
	const saved = 50
	nodes := startCluster(t, 3, "--test-controls")
	must(t, nodes[0].callDynamo("CreateTable", nil, `{"TableName": "notes", "BillingMode": "PAY_PER_REQUEST",
		"KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}], "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "N"}]}`))
	put := func(id int) {
		must(t, nodes[id%3].callDynamo("PutItem", nil, fmt.Sprintf(`{"TableName": "notes", "Item": {"id": {"N": "%d"}}}`, id)))
	}
	expectSaved := func() {
		for _, p := range nodes {
			var reply struct{ Count int }
			must(t, p.callDynamo("Scan", &reply, `{"TableName": "notes"}`))
			if reply.Count != saved {
				t.Fatalf("%v has %d items, want %d", p, reply.Count, saved)
			}
		}
	}
	for id := range saved {
		put(id)
	}
	must(t, nodes[0].control("save"))
	for i, p := range nodes {
		put(saved + i)
		must(t, p.control("restore"))
		expectSaved()
	}

	// What was restored is on its disk, but the saved state was only in its memory.
	nodes[2].kill()
	nodes[2].start()
	nodes[0].awaitSteady(3)
	expectSaved()
	eventually(t, "the restarted node is named", func() error {
		if err := nodes[0].control("restore"); err == nil || !strings.Contains(err.Error(), "no longer has the saved state") {
			return fmt.Errorf("the restore gave %v", err) //nolint:errorlint // it may be nil
		}
		return nil
	})
	expectSaved()
}
