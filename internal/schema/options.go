package schema

import "time"

// Options are a table's settings, as given by CREATE TABLE ... WITH.
type Options struct {
	Comment string `json:"comment,omitzero"`
	// GCGraceSeconds is how long a tombstone is kept, so that it can reach every replica.
	GCGraceSeconds int64 `json:"gc_grace_seconds"`
	// DefaultTTL is the time to live, in seconds, of writes that give none. Zero is for ever.
	DefaultTTL int64 `json:"default_ttl,omitzero"`
	// BloomFPChance is the Bloom filter's false-positive rate. At 1 there is no filter.
	BloomFPChance float64     `json:"bloom_fp_chance"`
	Compaction    Compaction  `json:"compaction"`
	Compression   Compression `json:"compression"`
	// Tuning holds those of Cassandra's options that have no effect here and differ from their
	// defaults, so that they can be shown again. A map option is flattened: "caching.keys".
	Tuning map[string]string `json:"tuning,omitzero"`
}

// Strategy is a way of choosing SSTables to compact.
type Strategy uint8

// The compaction strategies.
const (
	SizeTiered Strategy = iota
	Leveled
	TimeWindow
)

// String returns the name of Cassandra's class for the strategy.
func (s Strategy) String() string {
	return [...]string{"SizeTieredCompactionStrategy", "LeveledCompactionStrategy", "TimeWindowCompactionStrategy"}[s]
}

// Compaction is a strategy and its parameters. Every field is filled in, whatever the strategy.
type Compaction struct {
	Strategy Strategy `json:"strategy"`
	// Disabled turns off background compaction.
	Disabled bool `json:"disabled,omitzero"`

	// MinThreshold and MaxThreshold bound the number of files in a size-tiered merge.
	MinThreshold int `json:"min_threshold"`
	MaxThreshold int `json:"max_threshold"`
	// Files are of similar size when within BucketLow and BucketHigh times their average, or when
	// all are under MinSSTableBytes.
	BucketLow       float64 `json:"bucket_low"`
	BucketHigh      float64 `json:"bucket_high"`
	MinSSTableBytes int64   `json:"min_sstable_bytes"`

	// SSTableBytes is the size of a leveled file, and Fanout the growth from level to level.
	SSTableBytes int64 `json:"sstable_bytes"`
	Fanout       int   `json:"fanout"`

	// Window is the span of a time window, and TimestampUnit what one tick of a write timestamp means.
	Window        time.Duration `json:"window"`
	TimestampUnit time.Duration `json:"timestamp_unit"`

	// A lone file older than TombstoneInterval is rewritten when more than TombstoneThreshold of it
	// is droppable. UncheckedTombstones skips the estimate of whether other files would prevent that.
	TombstoneThreshold  float64       `json:"tombstone_threshold"`
	TombstoneInterval   time.Duration `json:"tombstone_interval"`
	UncheckedTombstones bool          `json:"unchecked_tombstones,omitzero"`

	// Written is the option as CQL gave it, kept for DESCRIBE. It is nil for the default.
	Written map[string]string `json:"written,omitzero"`
}

// Codec is a block compression algorithm.
type Codec uint8

// The codecs.
const (
	Uncompressed Codec = iota
	LZ4
	Snappy
	Zstd
)

// Compression says how SSTable blocks are compressed.
type Compression struct {
	Codec Codec `json:"codec"`
	// BlockBytes is the size of a block before compression. Zero leaves it to the SSTable writer.
	BlockBytes int `json:"block_bytes,omitzero"`
	// Written is the option as CQL gave it, kept for DESCRIBE. It is nil for the default.
	Written map[string]string `json:"written,omitzero"`
}

// DefaultOptions returns Cassandra's defaults.
func DefaultOptions() Options {
	return Options{
		GCGraceSeconds: 10 * 24 * 60 * 60,
		BloomFPChance:  0.01,
		Compaction: Compaction{
			Strategy:           SizeTiered,
			MinThreshold:       4,
			MaxThreshold:       32,
			BucketLow:          0.5,
			BucketHigh:         1.5,
			MinSSTableBytes:    50 << 20,
			SSTableBytes:       160 << 20,
			Fanout:             10,
			Window:             24 * time.Hour,
			TimestampUnit:      time.Microsecond,
			TombstoneThreshold: 0.2,
			TombstoneInterval:  24 * time.Hour,
		},
		Compression: Compression{Codec: LZ4},
	}
}
