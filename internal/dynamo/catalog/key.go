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
		return fault.Invalid("One or more parameter values are not valid. %s Key: %s", emptyKey(v), s[i].Name)
	case len(v.Text) > s.limit(i):
		return errKeySize(s.limit(i))
	}
	return nil
}

func emptyKey(v item.Value) string {
	kind := "string"
	if v.Type == item.Binary {
		kind = "binary"
	}
	return "The AttributeValue for a key attribute cannot contain an empty " + kind + " value."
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
	size := it.Size()
	for _, x := range t.Indexes {
		if err := x.checkKeys(it); err != nil {
			return err
		}
		if x.Local && size+t.Entry(x, it).Size() > item.MaxSize {
			return ErrItemTooLarge
		}
	}
	if size > item.MaxSize {
		return ErrItemTooLarge
	}
	return nil
}

// checkKeys allows an item to lack the index's keys, but not to have unfit ones.
func (x *Index) checkKeys(it item.Item) error {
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
			return fault.Invalid("One or more parameter values are not valid. A value specified for a secondary index key is not supported. "+
				"%s IndexName: %s, IndexKey: %s", emptyKey(v), x.Name, k.Name)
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
