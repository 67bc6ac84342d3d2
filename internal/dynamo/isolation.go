package dynamo

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/storage"
	"github.com/anillodb/anillo/internal/testcontrol"
)

// How often a request follows its tables through resets and restores, and how long it
// waits each time for this node to learn of one.
const (
	maxReruns     = 16
	rewindTimeout = time.Second
)

// runInTest is retry on a node for tests. A request whose tables are reset or restored under
// it runs again, since all that it wrote has gone with them.
func (c *call) runInTest(r *http.Request, serve operation) (any, error) {
	for reruns := 0; ; reruns++ {
		if err := c.enterNamespace(r); err != nil {
			return nil, err
		}
		rewinds := c.catalog.Rewinds()
		out, err := c.retry(serve)
		if !c.injection.drawn {
			err = cmp.Or(c.strikeInvalid(c.injection.named), err)
		}
		if err == nil || reruns == maxReruns || !c.lostToRewind(err, rewinds) {
			return out, err
		}
		c.reply = c.reply[:1]
		c.injection = injection{}
	}
}

// lostToRewind reports whether a request has failed because its namespace has had more than so many rewinds.
func (c *call) lostToRewind(err error, rewinds uint64) bool {
	if exception(err).Type != fault.ResourceNotFound {
		return false
	}
	if errors.Is(err, storage.ErrNoTable) { // a replica can be ahead of the catalog
		ctx, cancel := context.WithTimeout(c.ctx, rewindTimeout)
		defer cancel()
		c.catalog.AwaitRewind(ctx, rewinds)
	}
	return c.catalog.Rewinds() > rewinds
}

// enterNamespace gives a call the tables of its access key, on a node that has namespaces.
// A request that is not signed stays in the default namespace.
func (c *call) enterNamespace(r *http.Request) error {
	if c.enter == nil {
		return nil
	}
	key := accessKeyOf(r.Header.Get("Authorization"))
	if key == "" {
		return nil
	}
	if err := testcontrol.CheckNamespace(key); err != nil {
		return fault.New(fault.UnrecognizedClient, "%v", err)
	}
	c.catalog = c.catalog.In(key)
	err := c.enter(c.ctx, key)
	if testcontrol.IsRefusal(err) {
		return fault.Invalid("%v", err)
	}
	return err
}

// accessKeyOf returns the whole key of a signed request. A signature's own syntax would
// end it at a comma or a slash, and so put the keys "suite/1" and "suite/2" together.
func accessKeyOf(authorization string) string {
	_, rest, _ := strings.Cut(authorization, "Credential=")
	credential, _, _ := strings.Cut(rest, "/aws4_request")
	const scopeParts = 3 // the date, the region and the service
	if parts := strings.Split(credential, "/"); len(parts) > scopeParts {
		return strings.Join(parts[:len(parts)-scopeParts], "/")
	}
	signed, _ := parseSignature(authorization) // no more than the key is needed
	return signed.keyID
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
