package statement

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/row"
)

// Request is one execution of a statement. The server reuses it: neither it nor
// any byte slice reached from it may be kept after Execute returns.
type Request struct {
	Context context.Context
	// Memory counts what the statement allocates. One that fails with budget.ErrShort has
	// changed nothing, and is run again.
	Memory *budget.Reservation

	// Values holds one value for each variable, already validated against the
	// variable's type. Null is nil; see value.Unset.
	Values [][]byte

	Consistency coordinator.Consistency
	Serial      coordinator.Consistency // Serial or LocalSerial
	PageSize    int                     // rows; 0 asks for no paging
	PagingState []byte

	Timestamp int64 // microseconds: the client's, or else the node's, which only rises
	Now       int64 // seconds, for expiry
	// Ahead is how far a test has moved the clock of the statement's keyspace.
	Ahead time.Duration
	// arrived is the node's own time, or zero if the client has given Now.
	arrived time.Time

	Role    string         // who is logged in; "" on a node without logins
	Address netip.AddrPort // the address that the client connected to

	// Scratch is an arena for values that live as long as the request. Append
	// to it, keep the appended part, and store the grown slice back.
	Scratch []byte

	// Inputs is the current row, for the terms of a SELECT's selection.
	Inputs [][]byte

	// MayPend lets a statement return before the replicas have answered: see Result.Waits.
	// The request is then kept until Result.Finish.
	MayPend bool

	// Stale, if set, answers a SELECT in the coordinator's place, from a copy that a test has asked for.
	// MayPend is then false.
	Stale func(*row.Query) row.Iterator
	// Wrote is the kind of write that a statement has made, if it has made one and MayPend is false.
	Wrote coordinator.WriteType

	Warnings []string
}

// SetNow gives a request the time at which it arrived, and the seconds that its client asks for in place of that, or zero.
func (r *Request) SetNow(arrived time.Time, given int64) {
	r.Ahead = 0
	if given != 0 {
		r.Now, r.arrived = given, time.Time{}
		return
	}
	r.Now, r.arrived = arrived.Unix(), arrived
}

// MoveClock runs the request as if it had arrived so much later.
func (r *Request) MoveClock(ahead time.Duration) {
	r.Ahead = ahead
	if !r.arrived.IsZero() {
		r.Now = r.arrived.Add(ahead).Unix()
	}
}

// Keep takes back the arena after appending to it, and returns what was
// appended, which is never nil:
//
//	v := req.Keep(binary.BigEndian.AppendUint64(req.Scratch, n))
func (r *Request) Keep(grown []byte) []byte {
	start := len(r.Scratch)
	r.Scratch = grown
	if len(grown) == start {
		return []byte{}
	}
	return grown[start:len(grown):len(grown)]
}

// Warn adds a warning to the reply.
func (r *Request) Warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}
