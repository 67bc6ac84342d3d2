package protocol

import "github.com/anillodb/anillo/internal/cql/cqlerr"

const casWrite = "CAS"

// AppendError appends the body of an ERROR message. An error that version does
// not know is sent as the nearest one that it does.
func AppendError(dst []byte, version Version, e *cqlerr.Error) []byte {
	code := codeIn(version, e.Code)
	dst = AppendString(AppendInt(dst, int(code)), e.Message)
	switch code {
	case cqlerr.CodeAlreadyExists:
		return AppendString(AppendString(dst, e.Keyspace), e.Name)
	case cqlerr.CodeFunctionFailure:
		return AppendStrings(AppendString(AppendString(dst, e.Keyspace), e.Name), e.ArgTypes)
	case cqlerr.CodeUnprepared:
		return AppendShortBytes(dst, e.ID)
	case cqlerr.CodeUnavailable:
		return AppendInt(AppendInt(AppendShort(dst, int(e.Consistency)), e.Required), e.Received)
	case cqlerr.CodeCASUnknown:
		return appendCounts(dst, e)
	case cqlerr.CodeReadTimeout:
		return appendBool(appendCounts(dst, e), e.DataPresent)
	case cqlerr.CodeReadFailure:
		return appendBool(appendFailures(appendCounts(dst, e), version, e), e.DataPresent)
	case cqlerr.CodeWriteFailure:
		return AppendString(appendFailures(appendCounts(dst, e), version, e), e.WriteType)
	case cqlerr.CodeWriteTimeout:
		if e.Code == cqlerr.CodeCASUnknown {
			return AppendString(appendCounts(dst, e), casWrite)
		}
		dst = AppendString(appendCounts(dst, e), e.WriteType)
		if version >= V5 && e.WriteType == casWrite {
			dst = AppendShort(dst, 0) // contentions, which are not counted
		}
		return dst
	default:
		return dst
	}
}

func codeIn(version Version, code cqlerr.Code) cqlerr.Code {
	switch {
	case version < V5 && code == cqlerr.CodeCASUnknown, version < V4 && code == cqlerr.CodeWriteFailure:
		return cqlerr.CodeWriteTimeout
	case version < V4 && code == cqlerr.CodeReadFailure:
		return cqlerr.CodeReadTimeout
	case version < V4 && code == cqlerr.CodeFunctionFailure:
		return cqlerr.CodeInvalid
	}
	return code
}

func appendCounts(dst []byte, e *cqlerr.Error) []byte {
	return AppendInt(AppendInt(AppendShort(dst, int(e.Consistency)), e.Received), e.Required)
}

// Version 5 lists a reason for each failed replica. The message tells the cause
// here, so each is listed as unknown.
func appendFailures(dst []byte, version Version, e *cqlerr.Error) []byte {
	dst = AppendInt(dst, len(e.Failed))
	if version >= V5 {
		for _, addr := range e.Failed {
			dst = AppendShort(appendAddr(dst, addr), 0)
		}
	}
	return dst
}

func appendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// ErrorMessage reads the code and the text of an ERROR message, and what Unavailable and WriteTimeout add to them.
func (r *Reader) ErrorMessage() *cqlerr.Error {
	e := &cqlerr.Error{Code: cqlerr.Code(r.Int()), Message: r.Text()}
	switch e.Code {
	case cqlerr.CodeUnavailable:
		e.Consistency, e.Required, e.Received = uint16(r.Short()), r.Int(), r.Int()
	case cqlerr.CodeWriteTimeout:
		e.Consistency, e.Received, e.Required = uint16(r.Short()), r.Int(), r.Int()
		e.WriteType = r.Text()
	}
	return e
}
