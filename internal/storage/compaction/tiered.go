package compaction

import "github.com/anillodb/anillo/internal/schema"

// pickTier returns files of similar size to merge. It prefers the smallest: merging those removes
// the most files from the read path for each byte written.
func pickTier(o schema.Compaction, files []File) []File {
	for _, tier := range tiers(o, files) {
		if len(tier) >= o.MinThreshold {
			return tier[:min(len(tier), o.MaxThreshold)]
		}
	}
	return nil
}

// crowded counts the files in tiers that are due for a merge.
func crowded(o schema.Compaction, files []File) int {
	n := 0
	for _, tier := range tiers(o, files) {
		if len(tier) >= o.MinThreshold {
			n += len(tier)
		}
	}
	return n
}

// tiers groups files of similar size, smallest first.
func tiers(o schema.Compaction, files []File) [][]File {
	var all [][]File
	for rest := bySize(files); len(rest) > 0; {
		n, total := 1, rest[0].Size
		for ; n < len(rest) && joinsTier(o, rest[0].Size, total, n, rest[n].Size); n++ {
			total += rest[n].Size
		}
		all, rest = append(all, rest[:n]), rest[n:]
	}
	return all
}

// joinsTier reports whether a file of the given size belongs with n files that are no larger.
func joinsTier(o schema.Compaction, smallest, total int64, n int, size int64) bool {
	if size < o.MinSSTableBytes {
		return true
	}
	before, after := float64(total)/float64(n), float64(total+size)/float64(n+1)
	return float64(size) <= before*o.BucketHigh &&
		(smallest < o.MinSSTableBytes || float64(smallest) >= after*o.BucketLow)
}
