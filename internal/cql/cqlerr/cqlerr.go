// Package cqlerr holds the errors that a CQL client is shown. Each carries one
// of the native protocol's codes, from which drivers pick an exception class
// and decide whether to retry.
package cqlerr

import (
	"errors"
	"fmt"
	"net/netip"
)

// Code is an error's number in the native protocol.
type Code int32

// The protocol's error codes.
const (
	CodeServer          Code = 0x0000
	CodeProtocol        Code = 0x000A
	CodeBadCredentials  Code = 0x0100
	CodeUnavailable     Code = 0x1000
	CodeOverloaded      Code = 0x1001
	CodeBootstrapping   Code = 0x1002
	CodeTruncate        Code = 0x1003
	CodeWriteTimeout    Code = 0x1100
	CodeReadTimeout     Code = 0x1200
	CodeReadFailure     Code = 0x1300
	CodeFunctionFailure Code = 0x1400
	CodeWriteFailure    Code = 0x1500
	CodeCASUnknown      Code = 0x1700
	CodeSyntax          Code = 0x2000
	CodeUnauthorized    Code = 0x2100
	CodeInvalid         Code = 0x2200
	CodeConfig          Code = 0x2300
	CodeAlreadyExists   Code = 0x2400
	CodeUnprepared      Code = 0x2500
)

var codeNames = map[Code]string{
	CodeServer:          "ServerError",
	CodeProtocol:        "ProtocolError",
	CodeBadCredentials:  "BadCredentials",
	CodeUnavailable:     "Unavailable",
	CodeOverloaded:      "Overloaded",
	CodeBootstrapping:   "IsBootstrapping",
	CodeTruncate:        "TruncateError",
	CodeWriteTimeout:    "WriteTimeout",
	CodeReadTimeout:     "ReadTimeout",
	CodeReadFailure:     "ReadFailure",
	CodeFunctionFailure: "FunctionFailure",
	CodeWriteFailure:    "WriteFailure",
	CodeCASUnknown:      "CASWriteUnknown",
	CodeSyntax:          "SyntaxError",
	CodeUnauthorized:    "Unauthorized",
	CodeInvalid:         "InvalidRequest",
	CodeConfig:          "ConfigurationError",
	CodeAlreadyExists:   "AlreadyExists",
	CodeUnprepared:      "Unprepared",
}

// String names the class of error.
func (c Code) String() string {
	if name, ok := codeNames[c]; ok {
		return name
	}
	return fmt.Sprintf("Error(%#04x)", int32(c))
}

// Error is the body of an ERROR message. Which of the fields after Message are
// sent depends on Code.
type Error struct {
	Code    Code
	Message string

	Keyspace string   // AlreadyExists, FunctionFailure
	Name     string   // the table that exists, or the function that failed
	ArgTypes []string // FunctionFailure
	ID       []byte   // Unprepared

	// Unavailable, timeouts and failures.
	Consistency uint16
	Received    int // replicas that answered; for Unavailable, that are alive
	Required    int
	Failed      []netip.Addr
	WriteType   string
	DataPresent bool
}

func (e *Error) Error() string { return e.Message }

// New returns an error with the given code.
func New(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid reports a statement that parses but cannot be run.
func Invalid(format string, args ...any) error { return New(CodeInvalid, format, args...) }

// Syntax reports a statement that does not parse.
func Syntax(format string, args ...any) error { return New(CodeSyntax, format, args...) }

// Config reports a bad keyspace, table or index option.
func Config(format string, args ...any) error { return New(CodeConfig, format, args...) }

// Unauthorized reports a missing permission.
func Unauthorized(format string, args ...any) error { return New(CodeUnauthorized, format, args...) }

// Protocol reports a message that breaks the native protocol.
func Protocol(format string, args ...any) error { return New(CodeProtocol, format, args...) }

// AlreadyExists reports an attempt to create a table, or with an empty table
// name a keyspace, that exists.
func AlreadyExists(keyspace, table string) error {
	message := fmt.Sprintf("Cannot add already existing table \"%s\" to keyspace \"%s\"", table, keyspace)
	if table == "" {
		message = fmt.Sprintf("Cannot add existing keyspace \"%s\"", keyspace)
	}
	return &Error{Code: CodeAlreadyExists, Message: message, Keyspace: keyspace, Name: table}
}

// FunctionFailure reports a function or operator that failed on its arguments.
func FunctionFailure(keyspace, function string, argTypes []string, format string, args ...any) error {
	return &Error{
		Code: CodeFunctionFailure, Message: fmt.Sprintf(format, args...),
		Keyspace: keyspace, Name: function, ArgTypes: argTypes,
	}
}

// Is reports whether err is, or wraps, an Error with the given code.
func Is(err error, code Code) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Code == code
}
