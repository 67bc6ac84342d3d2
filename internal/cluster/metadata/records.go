package metadata

import (
	"iter"
	"slices"

	"github.com/anillodb/anillo/internal/persistent"
)

// A recordSet holds the records of one kind by name. Some kinds have a record for each table,
// so a change must not copy them all.
type recordSet = persistent.Map[string, *[]byte]

// Record returns the value of a record, or nil. The caller must not change it.
func (s *State) Record(kind, name string) []byte {
	if value := s.records[kind].Get(name); value != nil {
		return *value
	}
	return nil
}

// Records yields the records of one kind, in order of name.
func (s *State) Records(kind string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, name := range slices.Sorted(s.records[kind].Keys()) {
			if !yield(name, s.Record(kind, name)) {
				return
			}
		}
	}
}

// AllRecords returns the records of every kind, in no order.
func (s *State) AllRecords() (all []Record) {
	for kind, records := range s.records {
		for name, value := range records.All() {
			all = append(all, Record{Kind: kind, Name: name, Value: *value})
		}
	}
	return all
}

func (s *State) putRecords(records []Record) {
	if len(records) == 0 {
		return
	}
	s.records = cloneMap(s.records)
	for _, r := range records {
		if r.Value == nil {
			s.records[r.Kind] = s.records[r.Kind].Without(r.Name)
		} else {
			s.records[r.Kind] = s.records[r.Kind].With(r.Name, &r.Value)
		}
	}
}

// savedRecords are the values of records by kind and name, as they are stored.
type savedRecords map[string]map[string][]byte

func (s *State) savedRecords() savedRecords {
	if s.records == nil {
		return nil
	}
	saved := savedRecords{}
	for kind, records := range s.records {
		saved[kind] = make(map[string][]byte, records.Len())
		for name, value := range records.All() {
			saved[kind][name] = *value
		}
	}
	return saved
}

func (s *State) loadRecords(saved savedRecords) {
	if saved == nil {
		return
	}
	s.records = map[string]recordSet{}
	for kind, values := range saved {
		var records recordSet
		for name, value := range values {
			records = records.With(name, &value)
		}
		s.records[kind] = records
	}
}
