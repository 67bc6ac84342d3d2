package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/cql/syntax"
)

// Kind is the outermost shape of a type. Its number is the type's id in the
// native protocol, except for KindVector, which travels as a custom type.
type Kind uint16

// The kinds of CQL type.
const (
	KindASCII     Kind = 0x01
	KindBigint    Kind = 0x02
	KindBlob      Kind = 0x03
	KindBoolean   Kind = 0x04
	KindCounter   Kind = 0x05
	KindDecimal   Kind = 0x06
	KindDouble    Kind = 0x07
	KindFloat     Kind = 0x08
	KindInt       Kind = 0x09
	KindTimestamp Kind = 0x0B
	KindUUID      Kind = 0x0C
	KindText      Kind = 0x0D
	KindVarint    Kind = 0x0E
	KindTimeUUID  Kind = 0x0F
	KindInet      Kind = 0x10
	KindDate      Kind = 0x11
	KindTime      Kind = 0x12
	KindSmallint  Kind = 0x13
	KindTinyint   Kind = 0x14
	KindDuration  Kind = 0x15
	KindList      Kind = 0x20
	KindMap       Kind = 0x21
	KindSet       Kind = 0x22
	KindUser      Kind = 0x30
	KindTuple     Kind = 0x31
	KindVector    Kind = 0x32
)

// kinds holds each kind's CQL name and the name of Cassandra's class for it.
var kinds = [...]struct{ name, class string }{
	KindASCII:     {"ascii", "AsciiType"},
	KindBigint:    {"bigint", "LongType"},
	KindBlob:      {"blob", "BytesType"},
	KindBoolean:   {"boolean", "BooleanType"},
	KindCounter:   {"counter", "CounterColumnType"},
	KindDecimal:   {"decimal", "DecimalType"},
	KindDouble:    {"double", "DoubleType"},
	KindFloat:     {"float", "FloatType"},
	KindInt:       {"int", "Int32Type"},
	KindTimestamp: {"timestamp", "TimestampType"},
	KindUUID:      {"uuid", "UUIDType"},
	KindText:      {"text", "UTF8Type"},
	KindVarint:    {"varint", "IntegerType"},
	KindTimeUUID:  {"timeuuid", "TimeUUIDType"},
	KindInet:      {"inet", "InetAddressType"},
	KindDate:      {"date", "SimpleDateType"},
	KindTime:      {"time", "TimeType"},
	KindSmallint:  {"smallint", "ShortType"},
	KindTinyint:   {"tinyint", "ByteType"},
	KindDuration:  {"duration", "DurationType"},
	KindList:      {"list", "ListType"},
	KindMap:       {"map", "MapType"},
	KindSet:       {"set", "SetType"},
	KindUser:      {"user", "UserType"},
	KindTuple:     {"tuple", "TupleType"},
	KindVector:    {"vector", "VectorType"},
}

// String returns the kind's CQL keyword.
func (k Kind) String() string { return kinds[k].name }

// MarshalText stores a kind by name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (k *Kind) UnmarshalText(name []byte) error {
	for i, kind := range kinds {
		if kind.name != "" && kind.name == string(name) {
			*k = Kind(i)
			return nil
		}
	}
	return fmt.Errorf("unknown kind of type %q", name)
}

// Type is an immutable CQL type. Types are decoded from the metadata log, so
// compare them by Kind or with Equal, never by pointer.
type Type struct {
	Kind Kind `json:"kind"`
	// Elems holds the element of a list, set or vector, the key and value of
	// a map, or the fields of a tuple or user type.
	Elems []*Type `json:"elems,omitempty"`
	// Keyspace, Name and FieldNames describe a user type.
	Keyspace   string   `json:"keyspace,omitempty"`
	Name       string   `json:"name,omitempty"`
	FieldNames []string `json:"fields,omitempty"`
	// Frozen marks a collection or user type that is stored as one cell.
	Frozen bool `json:"frozen,omitempty"`
	// Dimension is the length of a vector.
	Dimension int `json:"dimension,omitempty"`
}

// The native types.
var (
	ASCII     = &Type{Kind: KindASCII}
	Bigint    = &Type{Kind: KindBigint}
	Blob      = &Type{Kind: KindBlob}
	Boolean   = &Type{Kind: KindBoolean}
	Counter   = &Type{Kind: KindCounter}
	Date      = &Type{Kind: KindDate}
	Decimal   = &Type{Kind: KindDecimal}
	Double    = &Type{Kind: KindDouble}
	Duration  = &Type{Kind: KindDuration}
	Float     = &Type{Kind: KindFloat}
	Inet      = &Type{Kind: KindInet}
	Int       = &Type{Kind: KindInt}
	Smallint  = &Type{Kind: KindSmallint}
	Text      = &Type{Kind: KindText}
	Time      = &Type{Kind: KindTime}
	Timestamp = &Type{Kind: KindTimestamp}
	TimeUUID  = &Type{Kind: KindTimeUUID}
	Tinyint   = &Type{Kind: KindTinyint}
	UUID      = &Type{Kind: KindUUID}
	Varint    = &Type{Kind: KindVarint}
)

// Natives lists the native types.
var Natives = []*Type{
	ASCII, Bigint, Blob, Boolean, Counter, Date, Decimal, Double, Duration, Float,
	Inet, Int, Smallint, Text, Time, Timestamp, TimeUUID, Tinyint, UUID, Varint,
}

// Native returns the native type with the given lower-case CQL name, or nil.
func Native(name string) *Type {
	if name == "varchar" {
		return Text
	}
	for _, t := range Natives {
		if t.Kind.String() == name {
			return t
		}
	}
	return nil
}

// ListOf returns an unfrozen list type.
func ListOf(elem *Type) *Type { return &Type{Kind: KindList, Elems: freezeAll(elem)} }

// SetOf returns an unfrozen set type.
func SetOf(elem *Type) *Type { return &Type{Kind: KindSet, Elems: freezeAll(elem)} }

// MapOf returns an unfrozen map type.
func MapOf(key, value *Type) *Type { return &Type{Kind: KindMap, Elems: freezeAll(key, value)} }

// TupleOf returns a tuple type. Tuples are always stored as one cell.
func TupleOf(fields ...*Type) *Type { return &Type{Kind: KindTuple, Elems: freezeAll(fields...)} }

// VectorOf returns the type of vectors of the given length.
func VectorOf(elem *Type, dimension int) *Type {
	return &Type{Kind: KindVector, Elems: freezeAll(elem), Dimension: dimension}
}

// UserType returns an unfrozen user-defined type. Unlike the other
// constructors it keeps its fields as declared, since DESCRIBE shows them so.
func UserType(keyspace, name string, fieldNames []string, fields []*Type) *Type {
	return &Type{Kind: KindUser, Keyspace: keyspace, Name: name, FieldNames: fieldNames, Elems: fields}
}

func freezeAll(types ...*Type) []*Type {
	frozen := make([]*Type, len(types))
	for i, t := range types {
		frozen[i] = t.Freeze()
	}
	return frozen
}

// Freeze returns the form of t that is stored as one cell.
func (t *Type) Freeze() *Type {
	if !t.MultiCell() {
		return t
	}
	frozen := *t
	frozen.Frozen = true
	frozen.Elems = freezeAll(t.Elems...)
	return &frozen
}

// WithoutUserTypes returns t with a tuple in place of each user type. That is how a dropped
// column's type is shown, since it may outlive the user types in it.
func (t *Type) WithoutUserTypes() *Type {
	plain := *t
	plain.Elems = make([]*Type, len(t.Elems))
	for i, elem := range t.Elems {
		plain.Elems[i] = elem.WithoutUserTypes()
	}
	if t.Kind == KindUser {
		return TupleOf(plain.Elems...)
	}
	return &plain
}

// IsNative reports whether t has no inner types.
func (t *Type) IsNative() bool { return t.Kind < KindList }

// IsCollection reports whether t is a list, set or map, frozen or not.
func (t *Type) IsCollection() bool { return t.Kind >= KindList && t.Kind <= KindSet }

// MultiCell reports whether each element or field of t is a cell of its own.
func (t *Type) MultiCell() bool { return !t.Frozen && (t.IsCollection() || t.Kind == KindUser) }

// Field returns the position of a user type's field, or -1.
func (t *Type) Field(name string) int { return slices.Index(t.FieldNames, name) }

// Any reports whether t, or any type nested in it, satisfies match.
func (t *Type) Any(match func(*Type) bool) bool {
	return match(t) || slices.ContainsFunc(t.Elems, func(e *Type) bool { return e.Any(match) })
}

// HasDuration reports whether t contains a duration, and so has no order.
func (t *Type) HasDuration() bool {
	return t.Any(func(t *Type) bool { return t.Kind == KindDuration })
}

// Equal reports whether t and u are the same type.
func (t *Type) Equal(u *Type) bool { return t.Frozen == u.Frozen && t.SameValues(u) }

// SameValues reports whether t and u are the same type but for being frozen.
func (t *Type) SameValues(u *Type) bool {
	return t.Kind == u.Kind && t.Dimension == u.Dimension &&
		t.Keyspace == u.Keyspace && t.Name == u.Name &&
		slices.Equal(t.FieldNames, u.FieldNames) &&
		slices.EqualFunc(t.Elems, u.Elems, (*Type).SameValues)
}

// String returns t as it is written in CQL and shown in system_schema.
func (t *Type) String() string {
	var s string
	switch {
	case t.IsNative():
		return t.Kind.String()
	case t.Kind == KindVector:
		return fmt.Sprintf("vector<%s, %d>", t.Elems[0], t.Dimension)
	case t.Kind == KindUser:
		s = syntax.Quote(t.Name)
	default:
		s = t.Kind.String() + "<" + joinTypes(t.Elems, (*Type).String, ", ") + ">"
	}
	if t.MultiCell() {
		return s
	}
	return "frozen<" + s + ">"
}

const classPrefix = "org.apache.cassandra.db.marshal."

// Class returns the name of Cassandra's class for t, which is how the protocol
// describes a type that has no id of its own.
func (t *Type) Class() string {
	class := classPrefix + kinds[t.Kind].class
	switch {
	case t.IsNative():
		return class
	case t.Kind == KindVector:
		return class + "(" + t.Elems[0].Class() + " , " + strconv.Itoa(t.Dimension) + ")"
	case t.Kind == KindUser:
		class += fmt.Sprintf("(%s,%x", t.Keyspace, t.Name)
		for i, field := range t.Elems {
			class += fmt.Sprintf(",%x:%s", t.FieldNames[i], field.Class())
		}
		class += ")"
	default:
		class += "(" + joinTypes(t.Elems, (*Type).Class, ",") + ")"
	}
	if t.Frozen {
		return classPrefix + "FrozenType(" + class + ")"
	}
	return class
}

// NativeOfClass returns the native type that a class name such as
// "Int32Type" stands for, with or without its package, or nil.
func NativeOfClass(class string) *Type {
	class = strings.TrimPrefix(class, classPrefix)
	for _, t := range Natives {
		if kinds[t.Kind].class == class {
			return t
		}
	}
	return nil
}

func joinTypes(types []*Type, name func(*Type) string, sep string) string {
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = name(t)
	}
	return strings.Join(names, sep)
}
