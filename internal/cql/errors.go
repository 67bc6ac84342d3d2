package cql

import (
	"errors"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/storage"
)

// clientError gives an error from any layer the code that drivers act on.
func clientError(err error) *cqlerr.Error {
	if e, ok := errors.AsType[*cqlerr.Error](err); ok {
		return e
	}
	if e := replicaError(err); e != nil {
		e.Message = err.Error()
		return e
	}
	if errors.Is(err, budget.ErrOverloaded) {
		return &cqlerr.Error{Code: cqlerr.CodeOverloaded, Message: "Server is in overloaded state: " + err.Error()}
	}
	return &cqlerr.Error{Code: codeOf(err), Message: err.Error()}
}

// replicaError converts the errors that count replicas, and returns nil for others. Those that
// promise nothing come first, in case err holds both kinds.
func replicaError(err error) *cqlerr.Error {
	if e, ok := errors.AsType[*coordinator.Timeout](err); ok {
		code := cqlerr.CodeWriteTimeout
		if e.Write == "" {
			code = cqlerr.CodeReadTimeout
		}
		return &cqlerr.Error{
			Code: code, Consistency: uint16(e.Consistency), Received: e.Received, Required: e.Required,
			WriteType: string(e.Write), DataPresent: e.DataPresent,
		}
	}
	if e, ok := errors.AsType[*coordinator.Failure](err); ok {
		code := cqlerr.CodeWriteFailure
		if e.Write == "" {
			code = cqlerr.CodeReadFailure
		}
		return &cqlerr.Error{
			Code: code, Consistency: uint16(e.Consistency), Received: e.Received, Required: e.Required,
			WriteType: string(e.Write), DataPresent: e.DataPresent, Failed: e.Failed,
		}
	}
	if e, ok := errors.AsType[*coordinator.Unavailable](err); ok {
		return &cqlerr.Error{Code: cqlerr.CodeUnavailable, Consistency: uint16(e.Consistency), Received: e.Alive, Required: e.Required}
	}
	return nil
}

func codeOf(err error) cqlerr.Code {
	if e, ok := errors.AsType[*syntax.Error](err); ok {
		if e.Invalid {
			return cqlerr.CodeInvalid
		}
		return cqlerr.CodeSyntax
	}
	_, invalid := errors.AsType[*coordinator.Invalid](err)
	_, denied := errors.AsType[*auth.DeniedError](err)
	switch {
	case denied:
		return cqlerr.CodeUnauthorized
	case invalid, errors.Is(err, storage.ErrNoTable), errors.Is(err, budget.ErrTooLarge):
		return cqlerr.CodeInvalid
	case errors.Is(err, storage.ErrOverloaded), errors.Is(err, storage.ErrDiskFull):
		return cqlerr.CodeOverloaded
	default:
		return cqlerr.CodeServer
	}
}
