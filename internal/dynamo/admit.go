package dynamo

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

const (
	// maxRequestBytes is AWS's limit on a request's body.
	maxRequestBytes = 16 << 20
	// transferStep is how much of a long body is read, or of a long reply written, at a time.
	transferStep = 64 << 10
	// memoryPatience is how long a request waits for memory. SDKs try again after a refusal.
	memoryPatience = 2 * time.Second
	// maxTransfer is how long a client has to take a long reply.
	maxTransfer = 30 * time.Second
)

var (
	errRequestTooLarge = fault.New(fault.RequestTooLarge, "The request is larger than the limit of %d bytes", maxRequestBytes)
	errBehind          = fault.New(fault.Throttling, "The node is overloaded: requests are arriving faster than it can run them")
)

// admit reads the request's body, unless the node is overloaded.
func (c *call) admit(w http.ResponseWriter, r *http.Request) error {
	body := http.MaxBytesReader(w, r.Body, maxRequestBytes)
	err := error(errBehind)
	if c.shedder.Admits(0) {
		err = c.readBody(w, body, r.ContentLength)
	}
	if fault.Is(err, fault.Throttling) || budget.Refused(err) {
		// A client that is cut off while it sends sees no reply.
		c.body = bytes.Buffer{}
		c.memory.Keep(0)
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

// readBody waits for room for the body and for its decoding. A length that is not declared is counted as it comes.
func (c *call) readBody(w http.ResponseWriter, body io.Reader, length int64) error {
	if 0 <= length && length <= budget.Allowance/4 {
		_, err := c.body.ReadFrom(body)
		return err
	}
	declared := int(min(max(length, 0), maxRequestBytes))
	if err := c.memory.Reserve(c.ctx, 2*declared); err != nil {
		return err
	}
	c.memory.Give(declared)
	c.body.Grow(declared + bytes.MinRead)
	watch := c.share.WatchStall(func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) })
	defer watch.Stop()
	for {
		n, err := c.body.ReadFrom(io.LimitReader(body, transferStep))
		watch.Progress()
		if err == nil && length < 0 {
			err = c.memory.Reserve(c.ctx, 2*int(n)) // the buffer doubles
		}
		if err != nil || n < transferStep {
			return err
		}
	}
}

// writeReply keeps no more than the reply while a client reads it, and does not wait for ever.
func (c *call) writeReply(w http.ResponseWriter) {
	if len(c.reply) <= transferStep {
		c.memory.End()
		_, _ = w.Write(c.reply) // nobody is left to tell of a failure
		return
	}
	c.body = bytes.Buffer{}
	hold := c.share.Hold(len(c.reply))
	defer hold.Release()
	c.memory.End()
	controller := http.NewResponseController(w)
	_ = controller.SetWriteDeadline(time.Now().Add(maxTransfer)) // only a writer in memory has none
	watch := c.share.WatchStall(func() { _ = controller.SetWriteDeadline(time.Now()) })
	defer watch.Stop()
	for piece := range slices.Chunk(c.reply, transferStep) {
		if _, err := w.Write(piece); err != nil {
			return
		}
		watch.Progress()
	}
}
