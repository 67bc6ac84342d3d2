package dynamo

import (
	"context"
	"errors"
	"net/http"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/panics"
	"github.com/anillodb/anillo/internal/storage"
)

// exception returns the AWS exception that stands for any error.
func exception(err error) *fault.Error {
	_, timedOut := errors.AsType[*coordinator.Timeout](err)
	_, failed := errors.AsType[*coordinator.Failure](err)
	if timedOut || failed { // whatever else err holds, the outcome is unknown
		return fault.New(fault.Internal, "%v", err)
	}
	if errors.Is(err, storage.ErrNoTable) {
		err = catalog.ErrNoTable
	}
	if e, ok := errors.AsType[*fault.Error](err); ok || err == nil {
		return e
	}
	_, denied := errors.AsType[*auth.DeniedError](err)
	_, unavailable := errors.AsType[*coordinator.Unavailable](err)
	switch {
	case denied:
		return fault.New(fault.AccessDenied, "%v", err)
	case unavailable:
		return fault.New(fault.ServiceUnavailable, "%v", err)
	case errors.Is(err, storage.ErrOverloaded), errors.Is(err, budget.ErrOverloaded):
		return fault.New(fault.Throttling, "%v", err)
	case errors.Is(err, budget.ErrTooLarge):
		return fault.New(fault.Validation, "%v", err)
	}
	return fault.New(fault.Internal, "%v", err)
}

// A reason is the error of one member of a transaction or a PartiQL batch.
type reason struct {
	Code    string
	Message string
	Item    jsontext.Value
}

func reasonOf(e *fault.Error) *reason {
	if e == nil {
		return &reason{Code: e.Code()}
	}
	return &reason{Code: e.Code(), Message: e.Message, Item: e.Item}
}

// fail replaces the reply with an error's, and returns its HTTP status.
func (c *call) fail(err error) int {
	e := exception(err)
	out := struct {
		Type                string `json:"__type"`
		Message             string `json:"message"`
		CapitalMessage      string `json:"Message"`
		Item                jsontext.Value
		CancellationReasons []*reason
		ThrottlingReasons   []fault.Throttled
		// The SDKs' models spell it so for a ThrottlingException.
		LowerThrottlingReasons []fault.Throttled `json:"throttlingReasons"`
	}{Type: "com.amazonaws.dynamodb.v20120810#" + string(e.Type), Message: e.Message, Item: e.Item}
	status := http.StatusBadRequest
	switch e.Type {
	case fault.Validation:
		out.Type = "com.amazon.coral.validate#" + string(e.Type)
	case fault.Serialization:
		out.Type = "com.amazon.coral.service#" + string(e.Type)
		out.Message, out.CapitalMessage = "", e.Message
	case fault.TransactionCanceled, fault.TransactionInProgress, fault.IdempotentMismatch: // the SDKs' models spell it so for these
		out.Message, out.CapitalMessage = "", e.Message
	case fault.RequestTooLarge:
		status = http.StatusRequestEntityTooLarge
	case fault.ServiceUnavailable:
		status = http.StatusServiceUnavailable
	case fault.Internal:
		status = http.StatusInternalServerError
		if !panics.Log(c.logger, err) && !errors.Is(err, context.Canceled) && c.Meter.MayLogFailure() {
			c.logger.Warn("a DynamoDB request failed", "error", err)
		}
	}
	if why := e.Throttled; why != nil {
		reasons := []fault.Throttled{{Reason: why.Reason, Resource: arnPrefix + why.Resource}}
		if e.Type == fault.Throttling {
			out.LowerThrottlingReasons = reasons
		} else {
			out.ThrottlingReasons = reasons
		}
	}
	for _, r := range e.Reasons {
		out.CancellationReasons = append(out.CancellationReasons, reasonOf(r))
	}
	c.reply = c.reply[:1]
	if err := c.finish(&out); err != nil {
		c.logger.Error("an error could not be encoded", "error", err)
	}
	return status
}
