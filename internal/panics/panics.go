// Package panics turns a bug's panic into an error, so that it costs one request and not the
// node. Code that may panic releases what it holds in a defer.
package panics

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Error is a panic that was caught. It says nothing of what had been done by then, and so
// does not unwrap to its value.
type Error struct {
	Value any
	Stack []byte
}

func (e *Error) Error() string { return fmt.Sprintf("internal error: %v", e.Value) }

// Catch must be deferred. It stops a panic and stores it in err. Whoever handles err calls [Log].
func Catch(err *error) {
	if value := recover(); value != nil {
		*err = &Error{Value: value, Stack: debug.Stack()}
	}
}

// Run calls f, and returns its error or its panic.
func Run(f func() error) (err error) {
	defer Catch(&err)
	return f()
}

// Survive is [Run] for work that no request waits for: it logs the panic too.
func Survive(logger *slog.Logger, f func() error) error {
	err := Run(f)
	Log(logger, err)
	return err
}

// Log logs the panic in err with its stack, and reports whether there is one.
func Log(logger *slog.Logger, err error) bool {
	e, ok := errors.AsType[*Error](err)
	if ok {
		logger.Error("recovered from a panic, which is a bug", "panic", e.Value, "stack", string(e.Stack))
	}
	return ok
}
