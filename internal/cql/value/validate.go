package value

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/anillodb/anillo/internal/schema"
)

// Validate reports whether v, which may be null or unset, is a value of type t.
func Validate(t *schema.Type, v []byte) error {
	if v == nil || IsUnset(v) {
		return nil
	}
	if len(v) > MaxNumberBytes && (t.Kind == schema.KindVarint || t.Kind == schema.KindDecimal) {
		return fmt.Errorf("A %s of %d bytes is longer than the maximum of %d", t, len(v), MaxNumberBytes)
	}
	switch t.Kind {
	case schema.KindBlob, schema.KindVarint:
		return nil
	case schema.KindText:
		if !utf8.Valid(v) {
			return errors.New("String didn't validate.")
		}
	case schema.KindASCII:
		for _, b := range v {
			if b >= utf8.RuneSelf {
				return fmt.Errorf("Invalid byte for ascii: %d", int8(b))
			}
		}
	case schema.KindDuration:
		_, err := DecodeDuration(v)
		return err
	case schema.KindList, schema.KindSet, schema.KindMap, schema.KindVector, schema.KindTuple, schema.KindUser:
		return validateParts(t, v)
	default:
		if !validSize(t, len(v)) {
			return fmt.Errorf(wrongSize[t.Kind], len(v))
		}
		if t.Kind == schema.KindTimeUUID && len(v) > 0 && v[6]>>4 != 1 {
			return errors.New("Invalid version for TimeUUID type.")
		}
	}
	return nil
}

// validSize allows the empty value for the types that are as old as Thrift.
func validSize(t *schema.Type, size int) bool {
	switch t.Kind {
	case schema.KindTinyint, schema.KindSmallint, schema.KindDate, schema.KindTime:
		return size == t.Width()
	case schema.KindInet:
		return size == 0 || size == 4 || size == 16
	case schema.KindDecimal:
		return size == 0 || size >= 4
	default:
		return size == 0 || size == t.Width()
	}
}

var wrongSize = [...]string{
	schema.KindBigint:    "Expected 8 or 0 byte long (%d)",
	schema.KindBoolean:   "Expected 1 or 0 byte value (%d)",
	schema.KindCounter:   "Expected 8 or 0 byte long (%d)",
	schema.KindDate:      "Expected 4 byte long for date (%d)",
	schema.KindDecimal:   "Expected 0 or at least 4 bytes (%d)",
	schema.KindDouble:    "Expected 8 or 0 byte value for a double (%d)",
	schema.KindFloat:     "Expected 4 or 0 byte value for a float (%d)",
	schema.KindInet:      "Expected 4 or 16 byte inetaddress; got %d bytes",
	schema.KindInt:       "Expected 4 or 0 byte int (%d)",
	schema.KindSmallint:  "Expected 2 bytes for a smallint (%d)",
	schema.KindTime:      "Expected 8 byte long for time (%d)",
	schema.KindTimestamp: "Expected 8 or 0 byte long for date (%d)",
	schema.KindTimeUUID:  "UUID should be 16 or 0 bytes (%d)",
	schema.KindTinyint:   "Expected 1 byte for a tinyint (%d)",
	schema.KindUUID:      "UUID should be 16 or 0 bytes (%d)",
}

// ErrNullElement is the error for a null inside a collection.
var ErrNullElement = errors.New("null is not supported inside collections")

func validateParts(t *schema.Type, v []byte) error {
	record := t.Kind == schema.KindTuple || t.Kind == schema.KindUser
	if len(v) == 0 && !record {
		return fmt.Errorf("Not enough bytes to read a %s", kindOrVector(t))
	}
	p := t.Parts(v)
	for p.Next() {
		if p.Value == nil && !record {
			return ErrNullElement
		}
		if err := Validate(p.Type, p.Value); err != nil {
			return err
		}
	}
	switch short := errors.Is(p.Err, schema.ErrShortValue); {
	case p.Err == nil:
		return nil
	case short && record:
		return fmt.Errorf("Not enough bytes to read %dth component", max(p.Index, 0))
	case short:
		return fmt.Errorf("Not enough bytes to read a %s", kindOrVector(t))
	case record:
		return fmt.Errorf("Invalid remaining data after end of %s value: expected %d values but got more", recordName(t), len(t.Elems))
	default:
		return fmt.Errorf("Unexpected extraneous bytes after %s value", kindOrVector(t))
	}
}

func kindOrVector(t *schema.Type) string {
	if t.Kind == schema.KindVector {
		return t.String()
	}
	return t.Kind.String()
}

func recordName(t *schema.Type) string {
	if t.Kind == schema.KindUser {
		return "UDT"
	}
	return "tuple"
}
