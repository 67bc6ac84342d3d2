package load

import (
	"bufio"
	"fmt"
	"net"
	"time"
)

// A Consistency is a level, as the protocol numbers it.
type Consistency byte

// The levels that the benchmarks use.
const (
	One    Consistency = 1
	Quorum Consistency = 4
	All    Consistency = 5
)

// maxCall bounds the wait for a request that is sent alone.
const maxCall = time.Minute

// A Conn is a connection that speaks version 4 of CQL's protocol.
type Conn struct {
	net.Conn
	r *bufio.Reader
	w *bufio.Writer
}

// Dial opens a connection that is ready for statements.
func Dial(addr string) (*Conn, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &Conn{conn, bufio.NewReaderSize(conn, 1<<18), bufio.NewWriterSize(conn, 1<<16)}
	startup := appendShortString(appendShortString([]byte{0, 1}, "CQL_VERSION"), "3.0.0")
	if _, err := c.call(opStartup, startup); err != nil {
		conn.Close()
		return nil, err
	}
	return c, nil
}

// Query runs a statement that has no variables, and returns the body of its result.
func (c *Conn) Query(text string, level Consistency) ([]byte, error) {
	return c.call(opQuery, append(appendLongString(nil, text), 0, byte(level), 0))
}

// Prepare returns a statement's id.
func (c *Conn) Prepare(text string) (string, error) {
	body, err := c.call(opPrepare, appendLongString(nil, text))
	if err != nil {
		return "", err
	}
	return string(body[6 : 6+be.Uint16(body[4:])]), nil
}

// Scan runs a SELECT that has no variables, and visits the rows of all its pages. The cells of a
// row are valid only during its visit.
func (c *Conn) Scan(text string, level Consistency, pageSize int, visit func(cells [][]byte) error) error {
	const skipMetadataAndPageSize, withPagingState = 0x06, 0x08
	id, err := c.Prepare(text)
	if err != nil {
		return err
	}
	var state []byte
	for {
		flags := byte(skipMetadataAndPageSize)
		if state != nil {
			flags |= withPagingState
		}
		body := be.AppendUint32(append(appendShortString(nil, id), 0, byte(level), flags), uint32(pageSize))
		if state != nil {
			body = appendLongString(body, string(state))
		}
		page, err := c.call(opExecute, body)
		if err != nil {
			return err
		}
		state, err = ReadRows(page, visit)
		if state == nil || err != nil {
			return err
		}
	}
}

func (c *Conn) call(opcode byte, body []byte) ([]byte, error) {
	_ = c.SetDeadline(time.Now().Add(maxCall))
	writeFrame(c.w, 4, 0, opcode, body)
	if err := c.w.Flush(); err != nil {
		return nil, err
	}
	var f frame
	if err := f.read(c.r); err != nil {
		return nil, err
	}
	if f.opcode == opReady {
		return nil, nil
	}
	result, err := f.result()
	if err != nil {
		return nil, fmt.Errorf("%.200q: %w", body, err)
	}
	return result, nil
}

// A Workload supplies the requests of one connection, and judges their replies. Next and Append
// are called from one goroutine, and Check from another.
type Workload[R any] interface {
	// Next returns the next request, or false if there are no more. It calls flush before it waits.
	Next(flush func()) (R, bool)
	// Append appends the body of the request's EXECUTE.
	Append(dst []byte, request R) []byte
	// Check is given the body of a result, or else the server's error. Its own error ends the load.
	Check(request R, result []byte, refusal error) error
}

// A slot is a stream id with the request that is in flight on it.
type slot[R any] struct {
	request R
	stream  uint16
}

// Pipeline keeps up to depth requests in flight until the workload is spent. After an error the
// connection is of no more use.
func Pipeline[R any](c *Conn, depth int, deadline time.Time, w Workload[R]) error {
	_ = c.SetDeadline(deadline)
	free, sent, failed := make(chan uint16, depth), make(chan slot[R], depth), make(chan struct{})
	for stream := range depth {
		free <- uint16(stream)
	}
	go send(c, w, free, sent, failed)
	defer close(failed)

	inFlight, waiting := make([]R, depth), 0
	var f frame
	for {
		if waiting == 0 {
			first, ok := <-sent
			if !ok {
				return nil
			}
			inFlight[first.stream] = first.request
			waiting++
		}
		if err := f.read(c.r); err != nil {
			return err
		}
		for range len(sent) {
			next := <-sent
			inFlight[next.stream] = next.request
			waiting++
		}
		result, refusal := f.result()
		if err := w.Check(inFlight[f.stream], result, refusal); err != nil {
			return err
		}
		waiting--
		free <- f.stream
	}
}

// send writes requests, flushing whenever it would otherwise wait.
func send[R any](c *Conn, w Workload[R], free <-chan uint16, sent chan<- slot[R], failed <-chan struct{}) {
	flush := func() { _ = c.w.Flush() } // the reader sees a broken connection too
	defer close(sent)
	defer flush()
	var body []byte
	for {
		if len(free) == 0 {
			flush()
		}
		var stream uint16
		select {
		case stream = <-free:
		case <-failed:
			return
		}
		r, ok := w.Next(flush)
		if !ok {
			return
		}
		sent <- slot[R]{r, stream}
		body = w.Append(body[:0], r)
		writeFrame(c.w, 4, stream, opExecute, body)
	}
}
