package property

import (
	"strconv"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// The entries of the caching option, as they are named in Options.Tuning.
const (
	cachedKeys = "caching.keys"
	cachedRows = "caching.rows_per_partition"
)

// A knob is an option that tunes something which only Cassandra has. It is checked as Cassandra
// checks it, so that a schema which is written here also loads there.
type knob struct {
	fallback string
	// normalize returns the value as it is shown.
	normalize func(syntax.Property) (string, error)
}

var knobs = map[string]knob{
	"additional_write_policy":     {"99p", retryPolicy},
	"allow_auto_snapshot":         {"true", boolText},
	"cdc":                         {"false", boolText},
	"crc_check_chance":            {"1.0", chanceText},
	"incremental_backups":         {"true", boolText},
	"max_index_interval":          {"2048", intText(1)},
	"memtable":                    {"default", asText},
	"memtable_flush_period_in_ms": {"0", intText(0)},
	"min_index_interval":          {"128", intText(1)},
	"read_repair":                 {"BLOCKING", readRepair},
	"speculative_retry":           {"99p", retryPolicy},
	cachedKeys:                    {fallback: "ALL"},
	cachedRows:                    {fallback: "NONE"},
}

func setTuning(o *schema.Options, p syntax.Property) error {
	switch k := knobs[p.Name]; {
	case p.Name == "caching":
		return setCaching(o, p)
	case p.Name == "extensions": // Cassandra shows this option, and discards what CQL gives for it.
		_, err := asMap(p)
		return err
	case k.normalize == nil:
		return unknown(p)
	default:
		text, err := k.normalize(p)
		tune(o, p.Name, text)
		return err
	}
}

func tune(o *schema.Options, name, text string) {
	if text == knobs[name].fallback {
		delete(o.Tuning, name)
		return
	}
	if o.Tuning == nil {
		o.Tuning = map[string]string{}
	}
	o.Tuning[name] = text
}

// isTuned reports whether an option differs from its default. A dump spells out every option, and
// only those that somebody chose are worth a warning.
func isTuned(o *schema.Options, option string) bool {
	for name := range o.Tuning {
		if name == option || strings.HasPrefix(name, option+".") {
			return true
		}
	}
	return false
}

func tuned(o *schema.Options, name string) string {
	if text, ok := o.Tuning[name]; ok {
		return text
	}
	return knobs[name].fallback
}

func tunedInt(o *schema.Options, name string) int64 {
	n, _ := strconv.ParseInt(tuned(o, name), 10, 64) // It was checked when it was set.
	return n
}

func checkIndexIntervals(o *schema.Options) error {
	if low, high := tunedInt(o, "min_index_interval"), tunedInt(o, "max_index_interval"); high < low {
		return cqlerr.Config("max_index_interval must be greater than or equal to min_index_interval (%d) (got %d)", low, high)
	}
	return nil
}

func setCaching(o *schema.Options, p syntax.Property) error {
	written, err := asMap(p)
	if err != nil {
		return err
	}
	s := &subOptions{rest: written}
	take := func(name string) (text, upper string) {
		if text, ok := s.take(name); ok {
			return text, strings.ToUpper(text)
		}
		return "NONE", "NONE"
	}
	text, keys := take("keys")
	if keys != "ALL" && keys != "NONE" {
		s.fail("Invalid value '%s' for caching sub-option 'keys': only 'ALL' and 'NONE' are allowed", text)
	}
	text, rows := take("rows_per_partition")
	if _, err := strconv.ParseUint(rows, 10, 31); err != nil && rows != "ALL" && rows != "NONE" {
		s.fail("Invalid value '%s' for caching sub-option 'rows_per_partition': only 'ALL', 'NONE', and integer values are allowed", text)
	}
	if len(s.rest) > 0 {
		s.fail("Invalid caching sub-options [%s]: only 'keys' and 'rows_per_partition' are allowed", sortedKeys(s.rest))
	}
	tune(o, cachedKeys, keys)
	tune(o, cachedRows, rows)
	return s.err
}

func boolText(p syntax.Property) (string, error) {
	b, err := asBool(p)
	return strconv.FormatBool(b), err
}

func intText(least int64) func(syntax.Property) (string, error) {
	return func(p syntax.Property) (string, error) {
		n, err := atLeast(p, least)
		return strconv.FormatInt(n, 10), err
	}
}

func chanceText(p syntax.Property) (string, error) {
	f, err := asDouble(p)
	if f < 0 || f > 1 {
		err = cqlerr.Config("%s must be larger than or equal to 0 and smaller than or equal to 1.0 (got %s)", p.Name, formatDouble(f))
	}
	return formatDouble(f), err
}

func readRepair(p syntax.Property) (string, error) {
	text, err := asText(p)
	upper := strings.ToUpper(text)
	if err == nil && upper != "BLOCKING" && upper != "NONE" {
		err = cqlerr.Config("Invalid value %s for option 'read_repair': only 'BLOCKING' and 'NONE' are allowed", text)
	}
	return upper, err
}

// retryPolicy reads ALWAYS, NEVER, a delay (50ms), a percentile (99p), or MIN or MAX of one of each.
func retryPolicy(p syntax.Property) (string, error) {
	text, err := asText(p)
	if err != nil {
		return "", err
	}
	policy := strings.ToUpper(strings.ReplaceAll(text, " ", ""))
	switch policy {
	case "ALWAYS":
		return policy, nil
	case "NEVER", "NONE":
		return "NEVER", nil
	}
	if delay, ok := retryDelay(policy); ok {
		return delay, nil
	}
	if percentile, ok := retryPercentile(policy); ok {
		return percentile, nil
	}
	if function, rest, _ := strings.Cut(policy, "("); (function == "MIN" || function == "MAX") && strings.HasSuffix(rest, ")") {
		first, second, _ := strings.Cut(strings.TrimSuffix(rest, ")"), ",")
		if _, ok := retryDelay(first); ok {
			first, second = second, first
		}
		percentile, isPercentile := retryPercentile(first)
		if delay, isDelay := retryDelay(second); isPercentile && isDelay {
			return function + "(" + percentile + "," + delay + ")", nil
		}
	}
	return "", cqlerr.Config("Invalid value %s for option '%s': use ALWAYS, NEVER, a delay such as 50ms, "+
		"or a PERCENTILE between (0.0 and 100.0) such as 99p", text, p.Name)
}

func retryDelay(policy string) (string, bool) {
	number, ok := strings.CutSuffix(policy, "MS")
	ms, finite := parseFinite(number)
	return strconv.Itoa(int(ms)) + "ms", ok && finite && ms >= 0
}

func retryPercentile(policy string) (string, bool) {
	number, ok := strings.CutSuffix(strings.TrimSuffix(policy, "ERCENTILE"), "P")
	percent, finite := parseFinite(number)
	return strconv.FormatFloat(percent, 'f', -1, 64) + "p", ok && finite && percent > 0 && percent < 100
}
