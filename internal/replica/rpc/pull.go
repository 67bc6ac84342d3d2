package rpc

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/ring"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// A request that has no answer after resendAfter is sent again, and then after twice as long each time.
	resendAfter = time.Second
	// requestTimeout is how long each copy of it waits.
	requestTimeout = time.Minute
	// busyDelay is the wait for a node that has no room for another export.
	busyDelay = 500 * time.Millisecond
	// renewInterval leaves room for several renewals of a lease to be lost.
	renewInterval = exportLease / 5
)

// brokenBackoff is how often a request is made on a connection that breaks. Its delay lets the transport replace that.
var brokenBackoff = wait.Backoff{Attempts: 3, Delay: 250 * time.Millisecond}

var errSourceDown = errors.New("it is down")

// A Source is another node from which files are copied, under the placement of an epoch.
type Source struct {
	endpoint *Endpoint
	node     ring.NodeID
	epoch    uint64
}

// Source returns a node as a source of files.
func (e *Endpoint) Source(node ring.NodeID, epoch uint64) Source { return Source{e, node, epoch} }

// A request may be sent more than once. The first answer counts.
type request struct {
	message transport.Message
	answers chan answer
}

type answer struct {
	body *bytes.Buffer // from bodies
	err  error
}

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Receive implements transport.Receiver.
func (r *request) Receive(_ ring.NodeID, reply []byte, err error) {
	body, err := CutStatus(reply, err)
	kept := bodies.Get().(*bytes.Buffer)
	kept.Reset()
	kept.Write(body)
	select {
	case r.answers <- answer{kept, err}:
	default:
	}
}

func (s Source) send(verb transport.Verb, payload []byte) *request {
	// A fence that has not changed the placement is passed.
	epoch, state := s.epoch, s.endpoint.cluster.State()
	if state.PlacesAsAt(epoch) {
		epoch = max(epoch, state.Fence)
	}
	r := &request{transport.Message{To: s.node, Verb: verb, Epoch: epoch, Payload: payload}, make(chan answer, 1)}
	s.endpoint.cluster.Transport().Go(r.message, requestTimeout, r)
	return r
}

// await returns the answer to the first of some requests that were sent in order.
func (s Source) await(ctx context.Context, requests ...*request) (*bytes.Buffer, error) {
	for patience := resendAfter; ; patience *= 2 {
		select {
		case a := <-requests[0].answers:
			return a.body, a.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(patience):
		}
		if !s.endpoint.cluster.Alive(s.node) {
			return nil, errSourceDown
		}
		for _, r := range overdue(requests) {
			s.endpoint.cluster.Transport().Go(r.message, requestTimeout, r)
		}
	}
}

// overdue returns the first request, and those that a later one's answer has overtaken. The rest may only be queued on a slow link.
func overdue(requests []*request) []*request {
	answered := func(r *request) bool { return len(r.answers) > 0 }
	end := len(requests)
	for end > 1 && !answered(requests[end-1]) {
		end--
	}
	return slices.DeleteFunc(slices.Clone(requests[:end]), answered)
}

func (s Source) call(ctx context.Context, verb transport.Verb, payload []byte) (*codec.Reader, error) {
	var body *bytes.Buffer
	attempt := func() (err error) {
		body, err = s.await(ctx, s.send(verb, payload))
		return err
	}
	if err := brokenBackoff.Retry(ctx, attempt, Silent); err != nil {
		return nil, err
	}
	return codec.NewReader(body.Bytes()), nil
}

// Measure returns an estimate of the bytes that the source would export of each table of some extents, in order.
func (s Source) Measure(ctx context.Context, extents []replica.Extent) ([]int64, error) {
	in, err := s.call(ctx, VerbMeasure, replica.AppendExtents(nil, extents...))
	if err != nil {
		return nil, err
	}
	var sizes []int64
	for _, extent := range extents {
		for range extent.Tables {
			sizes = append(sizes, int64(in.Uvarint()))
		}
	}
	return sizes, in.Err()
}

// Pull has the source export some extents, and calls read with their parts, which come table by table in the order of tokens.
func (s Source) Pull(ctx context.Context, extents []replica.Extent, read func(*PartReader) error) error {
	id := uuid.New()
	defer s.tellLease(id, false)
	if err := s.begin(ctx, encodeExport(id, s.endpoint.chunkBytes(), extents)); err != nil {
		return err
	}
	// The reader may be held up by its disk or its indexes for longer than the lease.
	renewals := wait.NewTasks()
	defer renewals.Close()
	renewals.Go(func(ctx context.Context) {
		for wait.Sleep(ctx, renewInterval) == nil {
			s.tellLease(id, true)
		}
	})
	return read(&PartReader{in: bufio.NewReader(&chunkReader{Source: s, ctx: ctx, id: id, unread: new(bytes.Buffer)})})
}

func (s Source) begin(ctx context.Context, payload []byte) error {
	for {
		in, err := s.call(ctx, VerbExport, payload)
		if err != nil || in.Bool() {
			return err
		}
		if err := wait.Sleep(ctx, busyDelay); err != nil {
			return err
		}
	}
}

func (s Source) tellLease(id uuid.UUID, keep bool) {
	// If it is lost, another follows or the lease runs out.
	_ = s.endpoint.cluster.Transport().Send(transport.Message{To: s.node, Verb: VerbLease, Payload: encodeLease(id, keep)})
}

// A chunkReader reads an export, and asks for its chunks ahead of need.
type chunkReader struct {
	Source
	ctx    context.Context //nolint:containedctx // lives for one pull
	id     uuid.UUID
	unread *bytes.Buffer
	next   uint64     // the number of the chunk after that
	asked  []*request // from next on
}

func (r *chunkReader) Read(p []byte) (int, error) {
	if r.unread.Len() == 0 {
		if err := brokenBackoff.Retry(r.ctx, r.takeNext, Silent); err != nil {
			return 0, err
		}
	}
	return r.unread.Read(p) // an empty chunk is the end
}

func (r *chunkReader) takeNext() error {
	// The window opens by degrees, so that a short export costs few messages.
	const growth = 4
	for uint64(len(r.asked)) < min(growth*(1+r.next), windowChunks) {
		r.asked = append(r.asked, r.send(VerbChunk, encodeChunkRequest(r.id, r.next, r.next+uint64(len(r.asked)))))
	}
	chunk, err := r.await(r.ctx, r.asked...)
	if err != nil {
		r.asked = nil // the others have met the same fate
		return err
	}
	r.asked = r.asked[1:]
	bodies.Put(r.unread)
	r.unread = chunk
	if chunk.Len() > 0 {
		r.next++
	}
	return nil
}
