package dynamo

import (
	"net/http"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// enterNamespace gives a call the tables of its access key, on a node that has namespaces.
// A request that is not signed stays in the default namespace.
func (c *call) enterNamespace(r *http.Request) error {
	if c.enter == nil {
		return nil
	}
	signed, _ := parseSignature(r.Header.Get("Authorization")) // no more than the key is needed
	if signed.keyID == "" {
		return nil
	}
	if err := testcontrol.CheckNamespace(signed.keyID); err != nil {
		return fault.New(fault.UnrecognizedClient, "%v", err)
	}
	c.catalog = c.catalog.In(signed.keyID)
	err := c.enter(c.ctx, signed.keyID)
	if testcontrol.IsRefusal(err) {
		return fault.Invalid("%v", err)
	}
	return err
}

// withoutNamespaces guards an operation whose state is in the backup repository or in a job, which all access keys share.
func withoutNamespaces(serve operation) operation {
	return func(c *call) (any, error) {
		if c.enter != nil {
			return nil, fault.Invalid("Backups, imports and exports are not available with --dynamo-namespaces: they are not kept apart by access key")
		}
		return serve(c)
	}
}
