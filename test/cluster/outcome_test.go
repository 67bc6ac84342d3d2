package cluster_test

import (
	"errors"
	"net"
	"slices"

	gocql "github.com/apache/cassandra-gocql-driver/v2"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/smithy-go"
)

// An outcome is what a client may conclude about its request.
type outcome string

const (
	succeeded outcome = "succeeded"
	unsent    outcome = "unsent"    // no connection could be had
	refused   outcome = "refused"   // the node promises that nothing was or will be applied
	timedOut  outcome = "timed out" // the node gave up on a CQL write, which may have been applied
	unknown   outcome = "unknown"   // it may be applied, even later
	invalid   outcome = "invalid"   // no fault explains it, as the workloads send only valid requests
)

func (o outcome) appliedNothing() bool { return o == unsent || o == refused }

func outcomeOf(err error) outcome {
	if err == nil {
		return succeeded
	}
	if e, ok := errors.AsType[gocql.RequestError](err); ok {
		return cqlOutcome(e.Code())
	}
	if e, ok := errors.AsType[smithy.APIError](err); ok {
		return dynamoOutcome(e.ErrorCode())
	}
	if e, ok := errors.AsType[*net.OpError](err); ok && e.Op == "dial" || errors.Is(err, gocql.ErrNoConnections) {
		return unsent
	}
	return unknown
}

func cqlOutcome(code int) outcome {
	switch code {
	case gocql.ErrCodeUnavailable, gocql.ErrCodeOverloaded, gocql.ErrCodeBootstrapping:
		return refused
	case gocql.ErrCodeWriteTimeout, gocql.ErrCodeCASWriteUnknown:
		return timedOut
	case gocql.ErrCodeReadTimeout, gocql.ErrCodeReadFailure, gocql.ErrCodeWriteFailure, gocql.ErrCodeServer:
		return unknown
	}
	return invalid
}

func dynamoOutcome(code string) outcome {
	switch code {
	case "ServiceUnavailable", "ThrottlingException", "TransactionCanceledException":
		return refused
	case "InternalServerError", "TransactionInProgressException":
		return unknown
	}
	return invalid
}

// isConflict reports whether a transaction gave way to another, which is an answer and no failure.
func isConflict(err error) bool {
	e, ok := errors.AsType[*types.TransactionCanceledException](err)
	return ok && slices.ContainsFunc(e.CancellationReasons, func(r types.CancellationReason) bool {
		return r.Code != nil && *r.Code == "TransactionConflict"
	})
}
