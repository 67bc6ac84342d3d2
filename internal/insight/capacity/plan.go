package capacity

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
)

// The columns of a plan. Reads may be left out.
const (
	KeyColumn    = "partition_key"
	WritesColumn = "writes_per_sec"
	SizeColumn   = "item_size_kb"
	ReadsColumn  = "reads_per_sec"
)

const (
	maxKeys = 5_000_000
	// maxFigure bounds a rate or a size, so that their product is exact enough and fits an int.
	maxFigure = 1e9
)

// A Plan is the load that each key is expected to have. The zero value is empty.
type Plan struct {
	keys   map[string]Units
	writes float64 // of all rows
}

// totalsLabel is what a spreadsheet calls its row of sums.
var totalsLabel = regexp.MustCompile(`(?i)^((grand )?totals?|sum):?$`)

// A Key is one line of a plan's report. Its figures are units a second.
type Key struct {
	Key         string  `json:"partition_key"`
	WriteUnits  float64 `json:"write_units"`
	WriteExcess float64 `json:"write_excess"`
	ReadUnits   float64 `json:"read_units"`
	ReadExcess  float64 `json:"read_excess"`
	Hot         bool    `json:"hot"`
	Suffixes    int     `json:"suffixes"`
}

// Add adds a row, which cell gives as text by column: "" where it has none. Rows
// with one key add up, as items of different kinds in one partition do.
func (p *Plan) Add(cell func(column string) (string, error)) error {
	key, err := cell(KeyColumn)
	if err != nil || key == "" {
		return cmp.Or(err, errors.New(KeyColumn+" is empty"))
	}
	writes, writesErr := figure(cell, WritesColumn)
	size, sizeErr := figure(cell, SizeColumn)
	reads, readsErr := figure(cell, ReadsColumn)
	if err := cmp.Or(writesErr, sizeErr, readsErr); err != nil {
		return err
	}
	if len(p.keys) > 0 && totalsLabel.MatchString(key) && math.Abs(writes-p.writes) < 1 {
		return fmt.Errorf("%s is the sum of the rows before it, not a key: remove that row", key)
	}
	p.writes += writes
	sum, known := p.keys[key]
	if !known && len(p.keys) == maxKeys {
		return fmt.Errorf("there are more than %d keys: list only the busiest", maxKeys)
	}
	if p.keys == nil {
		p.keys = map[string]Units{}
	}
	p.keys[key] = Units{Read: sum.Read + reads*ReadUnits(size*1024), Write: sum.Write + writes*WriteUnits(size*1024)}
	return nil
}

func figure(cell func(string) (string, error), column string) (float64, error) {
	text, err := cell(column)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%s: %w", column, err)
	case text == "" && column == ReadsColumn:
		return 0, nil
	case text == "":
		return 0, fmt.Errorf("%s is empty", column)
	}
	n, err := strconv.ParseFloat(text, 64)
	if err != nil || !(n >= 0 && n <= maxFigure) {
		return 0, fmt.Errorf("%s is %q, which is not a number from 0 to %.0f", column, text, maxFigure)
	}
	return n, nil
}

// Keys returns every key, the nearest to its limit first.
func (p *Plan) Keys() []Key {
	// Decimal fractions that add up to exactly the limit may pass it in binary.
	round := func(n float64) float64 { return math.Round(n*1e6) / 1e6 }
	keys := make([]Key, 0, len(p.keys))
	for key, sum := range p.keys {
		u := Units{Read: round(sum.Read), Write: round(sum.Write)}
		keys = append(keys, Key{
			Key: key, Hot: u.Hot(), Suffixes: u.Suffixes(),
			WriteUnits: u.Write, WriteExcess: round(max(0, u.Write-WriteLimit)),
			ReadUnits: u.Read, ReadExcess: round(max(0, u.Read-ReadLimit)),
		})
	}
	slices.SortFunc(keys, func(a, b Key) int {
		return cmp.Or(cmp.Compare(Units{b.ReadUnits, b.WriteUnits}.Pressure(), Units{a.ReadUnits, a.WriteUnits}.Pressure()), cmp.Compare(a.Key, b.Key))
	})
	return keys
}
