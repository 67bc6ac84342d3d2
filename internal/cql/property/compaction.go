package property

import (
	"maps"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	compactionPackage = "org.apache.cassandra.db.compaction."
	unifiedClass      = "UnifiedCompactionStrategy"
)

// parseCompaction reads the compaction option. It keeps the map.
func parseCompaction(written map[string]string, notes *Notes) (schema.Compaction, error) {
	c := schema.DefaultOptions().Compaction
	s := &subOptions{option: "compaction", rest: maps.Clone(written), notes: notes}
	class, ok := s.take("class")
	if !ok {
		return c, cqlerr.Config("Missing sub-option 'class' for the 'compaction' option")
	}
	written["class"], c.Written = qualify(class, compactionPackage), written
	class = strings.TrimPrefix(written["class"], compactionPackage)
	switch class {
	case schema.SizeTiered.String():
		readTiers(s, &c)
	case schema.Leveled.String():
		readLevels(s, &c)
	case schema.TimeWindow.String():
		readWindows(s, &c)
	case unifiedClass:
		readUnified(s, &c)
	default:
		return c, cqlerr.Config("Unable to find compaction strategy class '%s'", written["class"])
	}
	readTombstones(s, &c)
	c.Disabled = !s.boolean("enabled", true)
	s.ignore("log_all", "only_purge_repaired_tombstones", "provide_overlapping_tombstones")
	if len(s.rest) > 0 {
		s.fail("Properties specified [%s] are not understood by %s", sortedKeys(s.rest), class)
	}
	return c, s.err
}

// showCompaction adds the thresholds, which Cassandra always shows for the three older strategies.
func showCompaction(c *schema.Compaction) map[string]string {
	if c.Written["class"] == compactionPackage+unifiedClass {
		return c.Written
	}
	shown := map[string]string{
		"class":         compactionPackage + c.Strategy.String(),
		"min_threshold": strconv.Itoa(c.MinThreshold),
		"max_threshold": strconv.Itoa(c.MaxThreshold),
	}
	maps.Copy(shown, c.Written)
	return shown
}

func readThresholds(s *subOptions, c *schema.Compaction) {
	for _, name := range []string{"min_threshold", "max_threshold"} {
		if text, ok := s.rest[name]; ok && strings.Trim(text, "0123456789") != "" {
			s.fail("Invalid value %s for '%s' compaction sub-option - must be an integer", text, name)
		}
	}
	c.MinThreshold = int(s.integer("min_threshold", 32, int64(c.MinThreshold)))
	c.MaxThreshold = int(s.integer("max_threshold", 32, int64(c.MaxThreshold)))
	switch {
	case c.MinThreshold == 0 || c.MaxThreshold == 0:
		s.fail("Disabling compaction by setting compaction thresholds to 0 has been removed: set 'enabled' to false")
	case c.MinThreshold < 2:
		s.fail("Min compaction threshold cannot be less than 2 (got %d)", c.MinThreshold)
	case c.MinThreshold > c.MaxThreshold:
		s.fail("Min compaction threshold (got %d) cannot be greater than max compaction threshold (got %d)",
			c.MinThreshold, c.MaxThreshold)
	}
}

// readTiers reads the size-tiered options. The other strategies use them for their newest files.
func readTiers(s *subOptions, c *schema.Compaction) {
	readThresholds(s, c)
	if c.MinSSTableBytes = s.integer("min_sstable_size", 64, c.MinSSTableBytes); c.MinSSTableBytes < 0 {
		s.fail("min_sstable_size must be non negative: %d", c.MinSSTableBytes)
	}
	c.BucketLow, c.BucketHigh = s.float("bucket_low", c.BucketLow), s.float("bucket_high", c.BucketHigh)
	if c.BucketHigh <= c.BucketLow {
		s.fail("bucket_high value (%s) is less than or equal to the bucket_low value (%s)",
			formatDouble(c.BucketHigh), formatDouble(c.BucketLow))
	}
}

func readLevels(s *subOptions, c *schema.Compaction) {
	c.Strategy = schema.Leveled
	readTiers(s, c)
	positive := func(name string, fallback int64) int64 {
		n := s.integer(name, 32, fallback)
		if n < 1 {
			s.fail("%s must be larger than 0, but was %d", name, n)
		}
		return n
	}
	c.SSTableBytes = positive("sstable_size_in_mb", c.SSTableBytes>>20) << 20
	// Levels that did not grow would never hold the data.
	c.Fanout = max(2, int(positive("fanout_size", int64(c.Fanout))))
	s.ignore("single_sstable_uplevel")
}

func readWindows(s *subOptions, c *schema.Compaction) {
	c.Strategy = schema.TimeWindow
	readTiers(s, c)
	unit := func(name string, fallback time.Duration, units map[string]time.Duration) time.Duration {
		text, ok := s.take(name)
		if ok && units[text] == 0 {
			s.fail("%s is not valid for %s", text, name)
		}
		if units[text] == 0 {
			return fallback
		}
		return units[text]
	}
	c.TimestampUnit = unit("timestamp_resolution", c.TimestampUnit, map[string]time.Duration{
		"SECONDS": time.Second, "MILLISECONDS": time.Millisecond, "MICROSECONDS": time.Microsecond, "NANOSECONDS": 1,
	})
	c.Window = unit("compaction_window_unit", c.Window, map[string]time.Duration{
		"MINUTES": time.Minute, "HOURS": time.Hour, "DAYS": 24 * time.Hour,
	})
	size := s.integer("compaction_window_size", 32, 1)
	if size < 1 {
		s.fail("%d must be greater than 1 for compaction_window_size", size)
	}
	c.Window *= time.Duration(min(size, math.MaxInt64/int64(c.Window)))

	const frequency = "expired_sstable_check_frequency_seconds"
	if strings.HasPrefix(s.rest[frequency], "-") {
		s.fail("%s must not be negative, but was %s", frequency, s.rest[frequency])
	}
	s.ignore(frequency, "unsafe_aggressive_sstable_expiration")
}

// readUnified maps the unified strategy by its first scaling parameter: Tn, or a w of 0 or more,
// merges tiers of n (w+2) files, and Ln, or a negative w, keeps levels that grow n (2-w) times.
func readUnified(s *subOptions, c *schema.Compaction) {
	parameters, ok := s.take("scaling_parameters")
	if !ok {
		parameters = "T4"
	}
	for i, parameter := range strings.Split(parameters, ",") {
		w, ok := scalingFactor(strings.TrimSpace(parameter))
		switch {
		case !ok:
			s.fail("Scaling parameter %s must match N|L[0-9]+|T[0-9]+|[+-]?[0-9]+", parameter)
		case i > 0:
		case w < 0:
			c.Strategy, c.Fanout = schema.Leveled, 2-w
		default:
			c.MinThreshold, c.MaxThreshold = w+2, max(c.MaxThreshold, w+2)
		}
	}
	s.ignore("min_sstable_size", "flush_size_override", "base_shard_count", "target_sstable_size", "sstable_growth",
		"max_sstables_to_compact", "expired_sstable_check_frequency_seconds", "unsafe_aggressive_sstable_expiration",
		"overlap_inclusion_method", "parallelize_output_shards", "min_threshold", "max_threshold")
	s.notes.Remark("%s is run as %s, the nearest strategy that Anillo has", unifiedClass, c.Strategy)
}

func scalingFactor(parameter string) (w int, ok bool) {
	if parameter == "N" {
		return 0, true
	}
	n, err := strconv.ParseInt(strings.TrimLeft(parameter, "LT"), 10, 16)
	switch {
	case err != nil:
		return 0, false
	case parameter[0] == 'L':
		return 2 - int(n), n >= 2
	case parameter[0] == 'T':
		return int(n) - 2, n >= 2
	default:
		return int(n), true
	}
}

func readTombstones(s *subOptions, c *schema.Compaction) {
	if c.TombstoneThreshold = s.float("tombstone_threshold", c.TombstoneThreshold); c.TombstoneThreshold < 0 {
		s.fail("tombstone_threshold must be greater than 0, but was %f", c.TombstoneThreshold)
	}
	seconds := s.integer("tombstone_compaction_interval", 64, int64(c.TombstoneInterval/time.Second))
	if seconds < 0 {
		s.fail("tombstone_compaction_interval must be greater than 0, but was %d", seconds)
	}
	c.TombstoneInterval = time.Duration(min(seconds, math.MaxInt32)) * time.Second
	c.UncheckedTombstones = s.boolean("unchecked_tombstone_compaction", false)
}
