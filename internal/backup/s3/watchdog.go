package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// answerTimeout is how long a server may take to accept more of a request, or to begin its answer.
	answerTimeout = time.Minute
	// stallTimeout is how long an answer may pause once it has begun.
	stallTimeout = 20 * time.Second
	// requestTimeout ends a request that only trickles. The largest is a pack of 8 MiB.
	requestTimeout = 10 * time.Minute
)

var errTimedOut = errors.New("the transfer timed out")

// A watchdog is a transport that ends requests which make no progress. The client
// library only bounds the wait for headers.
type watchdog struct {
	next                        http.RoundTripper
	answerTimeout, stallTimeout time.Duration
}

func (w *watchdog) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	overall := time.AfterFunc(requestTimeout, func() { cancel(fmt.Errorf("%w after %s", errTimedOut, requestTimeout)) })
	stalled := func() { cancel(fmt.Errorf("%w: the server has stalled", errTimedOut)) }

	sending := time.AfterFunc(w.answerTimeout, stalled)
	req = req.WithContext(ctx)
	if req.Body != nil && req.Body != http.NoBody {
		req.Body = &watchedBody{ReadCloser: req.Body, ctx: ctx, timer: sending, timeout: w.answerTimeout, closed: func() {}}
	}
	resp, err := w.next.RoundTrip(req)
	sending.Stop()
	if err != nil {
		err = explain(ctx, err)
		overall.Stop()
		cancel(nil)
		return nil, err
	}

	receiving := time.AfterFunc(w.stallTimeout, stalled)
	resp.Body = &watchedBody{ReadCloser: resp.Body, ctx: ctx, timer: receiving, timeout: w.stallTimeout, closed: func() {
		receiving.Stop()
		overall.Stop()
		cancel(nil)
	}}
	return resp, nil
}

// explain replaces the error of a request that the watchdog has ended with the reason.
func explain(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, errTimedOut) {
		return cause
	}
	return err
}

// A watchedBody restarts a timer whenever it is read.
type watchedBody struct {
	io.ReadCloser
	ctx     context.Context
	timer   *time.Timer
	timeout time.Duration
	closed  func()
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.timer.Reset(b.timeout)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = explain(b.ctx, err)
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.closed()
	return b.ReadCloser.Close()
}
