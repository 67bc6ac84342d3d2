package metadata

import "encoding/binary"

// rewindsRecord is the kind of the records that count, for each keyspace, how often a test has
// emptied it or put it back to a saved state. It belongs to [Level7].
const rewindsRecord = "rewinds"

// Rewinds returns that count. By it a position in a stream, or a transaction's token, is known to be from before.
func (s *State) Rewinds(keyspace string) uint64 {
	count, _ := binary.Uvarint(s.Record(rewindsRecord, keyspace)) // 0 if there is no record
	return count
}

// Rewind returns the record that adds one to the count.
func (s *State) Rewind(keyspace string) Record {
	return Record{Kind: rewindsRecord, Name: keyspace, Value: binary.AppendUvarint(nil, s.Rewinds(keyspace)+1)}
}
