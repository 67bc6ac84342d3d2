package dynamo

import (
	"errors"
	"io"
	"net/http"

	"github.com/anillodb/anillo/internal/admission"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

const (
	// maxRequestBytes is AWS's limit on a request's body.
	maxRequestBytes = 16 << 20
	// bodyStep is how much of a body is read before it is charged for. Its declared length
	// is not charged, or a header alone could claim the budget.
	bodyStep = 64 << 10
)

var (
	errRequestTooLarge = fault.New(fault.RequestTooLarge, "The request is larger than the limit of %d bytes", maxRequestBytes)
	errBehind          = fault.New(fault.Throttling, "The node is overloaded: requests are arriving faster than it can run them")
	errNoRoom          = fault.New(fault.Throttling, "The node is overloaded: requests in flight already hold all the memory set aside for them")
)

// admit reads the request's body, unless the node is overloaded. The caller must call release.
func (c *call) admit(w http.ResponseWriter, r *http.Request) error {
	body := http.MaxBytesReader(w, r.Body, maxRequestBytes)
	err := error(errBehind)
	if c.shedder.Admits(0) {
		err = c.readBody(body, r.ContentLength)
	}
	if fault.Is(err, fault.Throttling) {
		// A client that is cut off while it sends sees no reply.
		c.release()
		_, _ = io.Copy(io.Discard, body)
		return err
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return errRequestTooLarge
	} else if err != nil {
		return fault.New(fault.Serialization, "The request could not be read: %v", err)
	}
	return nil
}

func (c *call) readBody(body io.Reader, length int64) error {
	if 0 <= length && length <= admission.Uncounted {
		_, err := c.body.ReadFrom(body)
		return err
	}
	for {
		n, err := c.body.ReadFrom(io.LimitReader(body, bodyStep))
		if !c.bodies.Take(n) {
			return errNoRoom
		}
		if c.held += n; err != nil || n < bodyStep {
			return err
		}
	}
}

func (c *call) release() {
	if c.held > 0 {
		c.bodies.Give(c.held)
		c.held = 0
	}
}
