package catalog

import (
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
)

// AWS's limits on keys. A size holds for all the attributes of a key together.
const (
	// MaxKeyAttributes is how many attributes a global index may have in each of its two keys.
	MaxKeyAttributes    = 4
	maxPartitionKeySize = 2048
	maxSortKeySize      = 1024
)

// A Key is an attribute that is part of a key.
type Key struct {
	Name string    `json:"name"`
	Type item.Type `json:"type"`
	// InPartition marks the attributes of a partition key after its first.
	InPartition bool `json:"in_partition,omitzero"`
}

// A KeySchema is the attributes of the partition key, and then those of the sort key, if
// there is one. Only a global index has more than one attribute in either.
type KeySchema []Key

// Partition returns the attributes of the partition key.
func (s KeySchema) Partition() KeySchema {
	n := 1
	for n < len(s) && s[n].InPartition {
		n++
	}
	return s[:n]
}

// Sort returns the attributes of the sort key, the most significant first.
func (s KeySchema) Sort() KeySchema { return s[len(s.Partition()):] }

// MultiAttribute reports whether either key has several attributes.
func (s KeySchema) MultiAttribute() bool { return len(s.Partition()) > 1 || len(s.Sort()) > 1 }

// PartitionOf returns the one value that names an item's partition: that of the partition
// key's attribute, or a binary one that joins the values of several.
func (s KeySchema) PartitionOf(it item.Item) item.Value {
	partition := s.Partition()
	if len(partition) == 1 {
		return it.Get(partition[0].Name)
	}
	var joined []byte
	for _, k := range partition {
		joined = item.AppendComponent(joined, it.Get(k.Name))
	}
	return item.Value{Type: item.Binary, Text: string(joined)}
}

// ErrKeyMismatch refuses a key that has other attributes or types than the schema.
var ErrKeyMismatch = fault.Invalid("The provided key element does not match the schema")

// Has reports whether the attribute is one of the keys.
func (s KeySchema) Has(name string) bool {
	return slices.ContainsFunc(s, func(k Key) bool { return k.Name == name })
}

// Names returns the names of the attributes.
func (s KeySchema) Names() []string {
	names := make([]string, len(s))
	for i, k := range s {
		names[i] = k.Name
	}
	return names
}

// Of returns the key of an item.
func (s KeySchema) Of(it item.Item) item.Item { return it.Only(s.Names()) }

func (s KeySchema) union(other KeySchema) KeySchema {
	for _, k := range other {
		if !s.Has(k.Name) {
			s = append(s, Key{Name: k.Name, Type: k.Type})
		}
	}
	return s
}

// Matches reports whether key has exactly these attributes and types.
func (s KeySchema) Matches(key item.Item) bool {
	return len(key) == len(s) && !slices.ContainsFunc(s, func(k Key) bool { return key.Get(k.Name).Type != k.Type })
}

// CheckKey refuses what is not just a valid key.
func (s KeySchema) CheckKey(key item.Item) error {
	if !s.Matches(key) {
		return ErrKeyMismatch
	}
	return s.Check(key)
}

// Check refuses an item that lacks a valid key.
func (s KeySchema) Check(it item.Item) error {
	for i, k := range s {
		v := it.Get(k.Name)
		switch {
		case !v.Exists():
			return fault.Parameter("Missing the key %s in the item", k.Name)
		case v.Type != k.Type:
			return fault.Parameter("Type mismatch for key %s expected: %s actual: %s", k.Name, k.Type, v.Type)
		}
		if err := s.CheckValue(i, v); err != nil {
			return err
		}
	}
	switch {
	case !s.MultiAttribute():
	case s.Partition().size(it) > maxPartitionKeySize:
		return errKeySize(maxPartitionKeySize)
	case s.Sort().size(it) > maxSortKeySize:
		return errKeySize(maxSortKeySize)
	}
	return nil
}

func (s KeySchema) size(it item.Item) (size int) {
	for _, k := range s {
		size += len(it.Get(k.Name).Text)
	}
	return size
}

// limit returns the limit on the size of the key that has the i'th attribute.
func (s KeySchema) limit(i int) int {
	if i < len(s.Partition()) {
		return maxPartitionKeySize
	}
	return maxSortKeySize
}

func errKeySize(limit int) error {
	if limit == maxPartitionKeySize {
		return fault.Parameter("Size of hashkey has exceeded the maximum size limit of%d bytes", limit)
	}
	return fault.Parameter("Aggregated size of all range keys has exceeded the size limit of %d bytes", limit)
}

// CheckValue refuses an empty or oversized value for the i'th attribute.
func (s KeySchema) CheckValue(i int, v item.Value) error {
	switch {
	case v.Text == "":
		return emptyKey("", v, " Key: "+s[i].Name)
	case len(v.Text) > s.limit(i):
		return errKeySize(s.limit(i))
	}
	return nil
}

// An EmptyKeyError wraps the exception that refuses an empty value for a key of a table or index.
type EmptyKeyError struct{ error }

func (e EmptyKeyError) Unwrap() error { return e.error }

func emptyKey(before string, v item.Value, after string) error {
	kind := "string"
	if v.Type == item.Binary {
		kind = "binary"
	}
	return EmptyKeyError{fault.Invalid("One or more parameter values are not valid. "+
		"%sThe AttributeValue for a key attribute cannot contain an empty %s value.%s", before, kind, after)}
}

// CheckDocument refuses to treat an attribute as a list or map if it keys the table or an index.
func (t *Table) CheckDocument(name string) error {
	const message = "Key attributes must be scalars; list random access '[]' and map lookup '.' are not allowed: "
	switch {
	case t.Keys.Has(name):
		return fault.Invalid(message+"Key: %s", name)
	case slices.ContainsFunc(t.Indexes, func(x *Index) bool { return x.Keys.Has(name) }):
		return fault.Invalid(message+"IndexKey: %s", name)
	}
	return nil
}

// ErrItemTooLarge refuses an item beyond item.MaxSize.
var ErrItemTooLarge = fault.Invalid("Item size has exceeded the maximum allowed size")

// CheckItem refuses an item that the table or one of its indexes cannot hold.
func (t *Table) CheckItem(it item.Item) error {
	if err := t.Keys.Check(it); err != nil {
		return err
	}
	for i := range it {
		if err := item.CheckName(it[i].Name); err != nil {
			return err
		}
	}
	if err := t.checkIndexKeys(it, emptyInItem); err != nil {
		return err
	}
	size := it.Size()
	for _, x := range t.Indexes {
		if x.Local && size+t.Entry(x, it).Size() > item.MaxSize {
			return ErrItemTooLarge
		}
	}
	if size > item.MaxSize {
		return ErrItemTooLarge
	}
	return nil
}

// CheckAssigned refuses attributes that an update sets, if they are unfit for the indexes that they key.
func (t *Table) CheckAssigned(attributes item.Item) error {
	return t.checkIndexKeys(attributes, emptyInUpdate)
}

// An emptyRefusal words the error of an index's key that is empty.
type emptyRefusal func(x *Index, name string, v item.Value) error

func emptyInItem(x *Index, name string, v item.Value) error {
	return emptyKey("A value specified for a secondary index key is not supported. ", v, " IndexName: "+x.Name+", IndexKey: "+name)
}

func emptyInUpdate(_ *Index, _ string, v item.Value) error {
	return emptyKey("The update expression attempted to update a secondary index key to a value that is not supported. ", v, "")
}

// checkIndexKeys returns the error of the first index by name that has one, as AWS does.
func (t *Table) checkIndexKeys(it item.Item, empty emptyRefusal) (first error) {
	var firstName string
	for _, x := range t.Indexes {
		if err := x.checkKeys(it, empty); err != nil && (first == nil || x.Name < firstName) {
			first, firstName = err, x.Name
		}
	}
	return first
}

// checkKeys allows an item to lack the index's keys, but not to have unfit ones.
func (x *Index) checkKeys(it item.Item, empty emptyRefusal) error {
	size := 0 // of the key so far
	for i, k := range x.Keys {
		if i == len(x.Keys.Partition()) {
			size = 0
		}
		switch v := it.Get(k.Name); {
		case !v.Exists():
		case v.Type != k.Type:
			return fault.Parameter("Type mismatch for Index Key %s Expected: %s Actual: %s IndexName: %s", k.Name, k.Type, v.Type, x.Name)
		case v.Text == "":
			return empty(x, k.Name, v)
		default:
			size += len(v.Text)
			if limit := x.Keys.limit(i); size > limit {
				return fault.Parameter("Size limit exceeded for Index Key %s Actual Size: %d bytes Max Size: %d bytes IndexName: %s",
					k.Name, size, limit, x.Name)
			}
		}
	}
	return nil
}
