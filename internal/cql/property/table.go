package property

import (
	"maps"
	"slices"
	"strconv"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

const (
	// maxDefaultTTL is twenty years, in seconds.
	maxDefaultTTL = 20 * 365 * 24 * 60 * 60
	// minBloomFPChance is what twenty bits a key can reach.
	minBloomFPChance = 6.71e-5
	// leveledBloomFPChance is the default for a table created with leveled compaction, whose reads
	// meet few files.
	leveledBloomFPChance = 0.1
)

// NewTable returns the options of a table created with these properties.
func NewTable(properties []syntax.Property, notes *Notes) (schema.Options, error) {
	o, err := AlterTable(schema.DefaultOptions(), properties, notes)
	chosen := slices.ContainsFunc(properties, func(p syntax.Property) bool { return p.Name == "bloom_filter_fp_chance" })
	if o.Compaction.Strategy == schema.Leveled && !chosen {
		o.BloomFPChance = leveledBloomFPChance
	}
	return o, err
}

// AlterTable returns o with these properties set.
func AlterTable(o schema.Options, properties []syntax.Property, notes *Notes) (schema.Options, error) {
	o.Tuning = maps.Clone(o.Tuning)
	for _, p := range properties {
		if err := set(&o, p, notes); err != nil {
			return o, err
		}
	}
	return o, checkIndexIntervals(&o)
}

func set(o *schema.Options, p syntax.Property, notes *Notes) (err error) {
	var written map[string]string
	switch p.Name {
	case "comment":
		o.Comment, err = asText(p)
	case "gc_grace_seconds":
		o.GCGraceSeconds, err = atLeast(p, 0)
	case "default_time_to_live":
		if o.DefaultTTL, err = atLeast(p, 0); o.DefaultTTL > maxDefaultTTL {
			return cqlerr.Config("%s must be less than or equal to %d (got %d)", p.Name, maxDefaultTTL, o.DefaultTTL)
		}
	case "bloom_filter_fp_chance":
		o.BloomFPChance, err = asDouble(p)
		if err == nil && (o.BloomFPChance <= minBloomFPChance || o.BloomFPChance > 1) {
			return cqlerr.Config("%s must be larger than 6.71E-5 and less than or equal to 1.0 (got %s)",
				p.Name, formatDouble(o.BloomFPChance))
		}
	case "compaction":
		if written, err = asMap(p); err == nil {
			o.Compaction, err = parseCompaction(written, notes)
		}
	case "compression":
		if written, err = asMap(p); err == nil {
			o.Compression, err = parseCompression(written, notes)
		}
	default:
		err = setTuning(o, p)
		if isTuned(o, p.Name) {
			notes.unused = append(notes.unused, p.Name)
		}
	}
	return err
}

func atLeast(p syntax.Property, least int64) (int64, error) {
	n, err := asInt(p)
	if err == nil && n < least {
		return 0, cqlerr.Config("%s must be greater than or equal to %d (got %d)", p.Name, least, n)
	}
	return n, err
}

// Shown is one option of a table. Value is a string, bool, int64, float64 or map[string]string.
type Shown struct {
	Name  string
	Value any
}

// ShowTable returns every option, in the order of Cassandra's DESCRIBE.
func ShowTable(o *schema.Options) []Shown {
	text := func(name string) Shown { return Shown{name, tuned(o, name)} }
	flag := func(name string) Shown { return Shown{name, tuned(o, name) == "true"} }
	number := func(name string) Shown { return Shown{name, tunedInt(o, name)} }
	crcChance, _ := parseFinite(tuned(o, "crc_check_chance"))
	return []Shown{
		text("additional_write_policy"),
		flag("allow_auto_snapshot"),
		{"bloom_filter_fp_chance", o.BloomFPChance},
		{"caching", map[string]string{"keys": tuned(o, cachedKeys), "rows_per_partition": tuned(o, cachedRows)}},
		flag("cdc"),
		{"comment", o.Comment},
		{"compaction", showCompaction(&o.Compaction)},
		{"compression", showCompression(&o.Compression)},
		text("memtable"),
		{"crc_check_chance", crcChance},
		{"default_time_to_live", o.DefaultTTL},
		{"extensions", map[string]string{}},
		{"gc_grace_seconds", o.GCGraceSeconds},
		flag("incremental_backups"),
		number("max_index_interval"),
		number("memtable_flush_period_in_ms"),
		number("min_index_interval"),
		text("read_repair"),
		text("speculative_retry"),
	}
}

// String returns the option as CQL.
func (s Shown) String() string {
	var text string
	switch v := s.Value.(type) {
	case string:
		text = syntax.QuoteString(v)
	case bool:
		text = strconv.FormatBool(v)
	case int64:
		text = strconv.FormatInt(v, 10)
	case float64:
		text = formatDouble(v)
	case map[string]string:
		text = FormatMap(v)
	}
	return s.Name + " = " + text
}

// FormatMap returns a map option as CQL, in order of key.
func FormatMap(m map[string]string) string { return formatEntries(m, slices.Sorted(maps.Keys(m))) }

func formatEntries(m map[string]string, keys []string) string {
	text := "{"
	for i, key := range keys {
		if i > 0 {
			text += ", "
		}
		text += syntax.QuoteString(key) + ": " + syntax.QuoteString(m[key])
	}
	return text + "}"
}
