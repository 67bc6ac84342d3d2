package coordinator

import (
	"fmt"
	"net/netip"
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

// Unavailable reports that too few replicas were alive to try the request.
// Nothing was applied.
type Unavailable struct {
	Consistency     Consistency
	Required, Alive int
}

func (e *Unavailable) Error() string {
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
	Cause              error        // the first replica's error
}

func (e *Failure) Error() string {
	return fmt.Sprintf("Operation failed - received %d responses and %d failures: %v", e.Received, len(e.Failed), e.Cause)
}

// Unwrap returns the first replica's error.
func (e *Failure) Unwrap() error { return e.Cause }
