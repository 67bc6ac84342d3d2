package rpc

import (
	"context"
	"errors"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/cluster/transport"
	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/storage"
)

// A reply begins with its status, since the transport carries only the text of an error.
const (
	statusOK byte = iota
	statusStale
	statusNoTable
	statusRefused // from feature level 2 on; the reason follows
)

var (
	// ErrStale is a replica's refusal of a request that was routed by a placement since given up.
	// By the time it is seen, this node has the replica's metadata.
	ErrStale = errors.New("the ring changed during the request")
	// ErrNotSynced is the answer of a replica that has done the work, and cannot make it durable.
	ErrNotSynced = errors.New("the commit log could not be synced in time")

	errOut = errors.New("the replica is starting, stopping or sick: see `anillo status`")
)

// A refusal is a peer's error for which [Refused] holds.
type refusal string

func (r refusal) Error() string { return string(r) }

// Refused reports whether a replica's error means that it has done nothing, and never will.
func Refused(err error) bool {
	_, remote := errors.AsType[refusal](err)
	return remote || errors.Is(err, errOut) || errors.Is(err, replica.ErrIncomplete) || errors.Is(err, replica.ErrBusy) ||
		errors.Is(err, storage.ErrOverloaded) || errors.Is(err, storage.ErrDiskFull) || errors.Is(err, budget.ErrOverloaded)
}

// Silent reports whether err means that a node gave no answer, as opposed to an error of its own.
func Silent(err error) bool {
	return errors.Is(err, transport.ErrTimeout) || errors.Is(err, transport.ErrUnreachable) ||
		errors.Is(err, transport.ErrOverloaded) || errors.Is(err, transport.ErrClosed) ||
		errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// appendFailure appends the status of an error that a coordinator acts on, and returns any other error.
func (e *Endpoint) appendFailure(dst []byte, err error) ([]byte, error) {
	switch {
	case errors.Is(err, ErrStale):
		return append(dst, statusStale), nil
	case errors.Is(err, storage.ErrNoTable):
		return append(dst, statusNoTable), nil
	case Refused(err) && e.cluster.State().Speaks(metadata.Level2):
		return append(append(dst, statusRefused), err.Error()...), nil
	}
	return nil, err
}

// CutStatus turns what a [transport.Receiver] is given into the reply's body, or the replica's error.
func CutStatus(reply []byte, err error) ([]byte, error) {
	switch {
	case err != nil:
		return nil, err
	case len(reply) == 0 || reply[0] > statusRefused:
		return nil, codec.ErrMalformed
	case reply[0] == statusStale:
		return nil, ErrStale
	case reply[0] == statusNoTable:
		return nil, storage.ErrNoTable
	case reply[0] == statusRefused:
		return nil, refusal(reply[1:])
	}
	return reply[1:], nil
}
