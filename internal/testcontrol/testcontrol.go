// Package testcontrol lets an application's tests move a node's clock and fail its
// requests. Package isolation, below it, empties, saves and restores its tables.
package testcontrol

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// Controls is the state of the controls, which several nodes may share. The zero
// value is ready to use. A production node has nil, on which the methods that
// the doors call do nothing.
type Controls struct {
	faults faultQueue
	writes writeGate

	moving sync.Mutex // held while the clock is replaced
	clock  atomic.Pointer[Clock]
}

// A refusal is a control that cannot be had as it was asked for. It has changed nothing.
type refusal struct{ error }

// Refusef returns an error for which [IsRefusal] is true.
func Refusef(format string, args ...any) error { return refusal{fmt.Errorf(format, args...)} }

// IsRefusal reports whether err is the caller's mistake.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[refusal](err)
	return refused
}
