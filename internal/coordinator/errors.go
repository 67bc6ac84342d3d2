package coordinator

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/anillodb/anillo/internal/replica"
	"github.com/anillodb/anillo/internal/replica/rpc"
	"github.com/anillodb/anillo/internal/storage/commitlog"
)

// WriteType says which kind of write timed out or failed, in the protocol's
// words. Drivers decide by it whether a retry is safe.
type WriteType string

// The kinds of write. A read has the empty WriteType.
const (
	WriteSimple        WriteType = "SIMPLE"
	WriteBatch         WriteType = "BATCH"
	WriteUnloggedBatch WriteType = "UNLOGGED_BATCH"
	WriteCounter       WriteType = "COUNTER"
	WriteBatchLog      WriteType = "BATCH_LOG"
	WriteCAS           WriteType = "CAS"
)

// Invalid reports a request that no state of the cluster could satisfy, such
// as a read at ANY. Nothing was applied.
type Invalid struct{ Reason string }

func (e *Invalid) Error() string { return e.Reason }

// Unavailable reports that too few replicas were alive to try the request, or that
// this node is not fit to. Nothing was applied.
type Unavailable struct {
	Consistency     Consistency
	Required, Alive int
	Reason          string // if it is not the count
}

func (e *Unavailable) Error() string {
	if e.Reason != "" {
		return fmt.Sprintf("Cannot achieve consistency level %s: %s", e.Consistency, e.Reason)
	}
	return fmt.Sprintf("Cannot achieve consistency level %s: %d replicas required, %d alive", e.Consistency, e.Required, e.Alive)
}

// Timeout reports that too few replicas answered in time. A write may or may
// not have been applied.
type Timeout struct {
	Consistency        Consistency
	Received, Required int
	Write              WriteType // empty for a read
	DataPresent        bool      // reads: the replica asked for data answered
}

func (e *Timeout) Error() string {
	return fmt.Sprintf("Operation timed out - received only %d responses of the %d that %s requires", e.Received, e.Required, e.Consistency)
}

// Failure reports that so many replicas answered with an error that the level
// cannot be met. A write may or may not have been applied.
type Failure struct {
	Consistency        Consistency
	Received, Required int
	Write              WriteType    // empty for a read
	DataPresent        bool         // reads: the replica asked for data answered
	Failed             []netip.Addr // one for each replica that failed
	Cause              error        // the first replica's error, which is not wrapped: it holds for that replica alone
}

func (e *Failure) Error() string {
	return fmt.Sprintf("Operation failed - received %d responses and %d failures: %v", e.Received, len(e.Failed), e.Cause)
}

// unknownOutcome is the error of a request that may already have written something. It takes
// the place of any that would promise that nothing was applied.
func unknownOutcome(err error, level Consistency, kind WriteType) error {
	if u, ok := errors.AsType[*Unavailable](err); ok {
		return &Timeout{Consistency: u.Consistency, Required: u.Required, Write: kind}
	}
	if rpc.Refused(err) {
		return &Failure{Consistency: level, Required: 1, Write: kind, Failed: []netip.Addr{netip.IPv4Unspecified()}, Cause: err}
	}
	return err
}

// soleOutcome is the error of a request whose only replica is this node, which times out as any other would.
func soleOutcome(err error, level Consistency, kind WriteType) error {
	if errors.Is(err, commitlog.ErrStalled) || errors.Is(err, replica.ErrBusy) {
		return &Timeout{Consistency: level, Required: 1, Write: kind}
	}
	return err
}
