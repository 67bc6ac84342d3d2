package protocol

import (
	"slices"
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/schema"
)

// The kinds of RESULT.
const (
	ResultVoid = 1 + iota
	ResultRows
	ResultKeyspace
	ResultPrepared
	ResultSchemaChange
)

// The flags of a result's metadata.
const (
	withOneTable = 1 << iota
	withMorePages
	withoutColumns
	withNewID
)

// maxTypeDepth bounds the nesting of a type that is being decoded.
const maxTypeDepth = 256

// Column describes a result column or a variable.
type Column struct {
	Keyspace, Table, Name string
	Type                  *schema.Type
}

// Metadata describes the rows of a result.
type Metadata struct {
	Columns []Column
	// Omit sends the number of columns only: the client knows them already.
	Omit        bool
	PagingState []byte
	// NewID replaces the id under which the client knows a prepared
	// statement's columns (version 5).
	NewID []byte
}

// AppendMetadata appends m.
func AppendMetadata(dst []byte, version Version, m *Metadata) []byte {
	flags := withoutColumns
	if !m.Omit {
		flags = tableFlag(m.Columns)
	}
	if m.PagingState != nil {
		flags |= withMorePages
	}
	if m.NewID != nil {
		flags |= withNewID
	}
	dst = AppendInt(AppendInt(dst, flags), len(m.Columns))
	if m.PagingState != nil {
		dst = AppendBytes(dst, m.PagingState)
	}
	if m.NewID != nil {
		dst = AppendShortBytes(dst, m.NewID)
	}
	if m.Omit {
		return dst
	}
	return appendColumns(dst, version, flags, m.Columns)
}

// AppendVariables appends the description of a prepared statement's variables.
func AppendVariables(dst []byte, version Version, variables []Column, partitionKey []int) []byte {
	flags := tableFlag(variables)
	dst = AppendInt(AppendInt(dst, flags), len(variables))
	if version >= V4 {
		dst = AppendInt(dst, len(partitionKey))
		for _, i := range partitionKey {
			dst = AppendShort(dst, i)
		}
	}
	return appendColumns(dst, version, flags, variables)
}

func tableFlag(columns []Column) int {
	elsewhere := func(c Column) bool { return c.Keyspace != columns[0].Keyspace || c.Table != columns[0].Table }
	if len(columns) == 0 || slices.ContainsFunc(columns, elsewhere) {
		return 0
	}
	return withOneTable
}

func appendColumns(dst []byte, version Version, flags int, columns []Column) []byte {
	for i, c := range columns {
		if i == 0 || flags&withOneTable == 0 {
			dst = AppendString(AppendString(dst, c.Keyspace), c.Table)
		}
		dst = appendType(AppendString(dst, c.Name), version, c.Type)
	}
	return dst
}

// hasID reports whether version has a number for the kind. Other types travel
// as custom types, under the name of Cassandra's class.
func hasID(version Version, kind schema.Kind) bool {
	switch kind {
	case schema.KindVector:
		return false
	case schema.KindDuration:
		return version >= V5
	case schema.KindDate, schema.KindTime, schema.KindSmallint, schema.KindTinyint:
		return version >= V4
	default:
		return true
	}
}

func appendType(dst []byte, version Version, t *schema.Type) []byte {
	if !hasID(version, t.Kind) {
		return AppendString(AppendShort(dst, 0), t.Class())
	}
	dst = AppendShort(dst, int(t.Kind))
	if t.Kind == schema.KindUser {
		dst = AppendString(AppendString(dst, t.Keyspace), t.Name)
	}
	if t.Kind == schema.KindUser || t.Kind == schema.KindTuple {
		dst = AppendShort(dst, len(t.Elems))
	}
	for i, elem := range t.Elems {
		if t.Kind == schema.KindUser {
			dst = AppendString(dst, t.FieldNames[i])
		}
		dst = appendType(dst, version, elem)
	}
	return dst
}

// Metadata reads a result's metadata. Omitted columns are left blank.
func (r *Reader) Metadata() Metadata {
	flags, n := r.Int(), r.Int()
	m := Metadata{Omit: flags&withoutColumns != 0}
	if flags&withMorePages != 0 {
		m.PagingState = r.Bytes()
	}
	if flags&withNewID != 0 {
		m.NewID = r.ShortBytes()
	}
	if m.Omit {
		m.Columns = make([]Column, uint16(n))
	} else {
		m.Columns = r.columns(flags, n)
	}
	return m
}

// Variables reads the description of a prepared statement's variables.
func (r *Reader) Variables() (variables []Column, partitionKey []int) {
	flags, n := r.Int(), r.Int()
	if r.Version >= V4 {
		for range r.count(r.Int()) {
			partitionKey = append(partitionKey, r.Short())
		}
	}
	return r.columns(flags, n), partitionKey
}

// Rows reads the rows that follow a result's metadata.
func (r *Reader) Rows(columns int) [][][]byte {
	var rows [][][]byte
	for n := r.count(r.Int()); n > 0 && r.err == nil; n-- {
		row := make([][]byte, columns)
		for i := range row {
			row[i] = r.Bytes()
		}
		rows = append(rows, row)
	}
	return rows
}

func (r *Reader) columns(flags, n int) []Column {
	var c Column
	if flags&withOneTable != 0 {
		c.Keyspace, c.Table = r.Text(), r.Text()
	}
	var columns []Column
	for range r.count(n) {
		if flags&withOneTable == 0 {
			c.Keyspace, c.Table = r.Text(), r.Text()
		}
		c.Name, c.Type = r.Text(), r.columnType(0)
		columns = append(columns, c)
	}
	return columns
}

func (r *Reader) columnType(depth int) *schema.Type {
	if depth > maxTypeDepth {
		r.fail("A type is nested more than %d deep", maxTypeDepth)
	}
	t := &schema.Type{Kind: schema.Kind(r.Short())}
	var elems int
	switch t.Kind {
	case 0:
		return typeOfClass(r.Text())
	case schema.KindList, schema.KindSet:
		elems = 1
	case schema.KindMap:
		elems = 2
	case schema.KindUser:
		t.Keyspace, t.Name = r.Text(), r.Text()
		elems = r.Short()
	case schema.KindTuple:
		elems = r.Short()
	default:
		if !slices.ContainsFunc(schema.Natives, t.Equal) {
			r.fail("Unknown type id %#04x", uint16(t.Kind))
		}
	}
	for ; elems > 0 && r.err == nil; elems-- {
		if t.Kind == schema.KindUser {
			t.FieldNames = append(t.FieldNames, r.Text())
		}
		t.Elems = append(t.Elems, r.columnType(depth+1))
	}
	return t
}

// typeOfClass recognises native types and vectors of them. Any other custom
// type is opaque, like a blob.
func typeOfClass(class string) *schema.Type {
	if t := schema.NativeOfClass(class); t != nil {
		return t
	}
	_, args, _ := strings.Cut(strings.TrimSuffix(class, ")"), "VectorType(")
	elemClass, length, _ := strings.Cut(args, ",")
	elem := schema.NativeOfClass(strings.TrimSpace(elemClass))
	dimension, err := strconv.Atoi(strings.TrimSpace(length))
	if elem == nil || err != nil || dimension < 1 {
		return schema.Blob
	}
	return schema.VectorOf(elem, dimension)
}
