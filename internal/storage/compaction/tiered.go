package compaction

import (
	"cmp"
	"slices"

	"github.com/anillodb/anillo/internal/schema"
)

// pickTier returns the merge of at least so many files of one shard and of similar size. It prefers
// the most files, and then the smallest: that takes the most off the read path for each byte written.
func (p *planner) pickTier(root *tree, least int) (best Job) {
	root.walk(func(t *tree) {
		if len(t.files) < least {
			return
		}
		for _, tier := range tiers(p.Compaction, t.files) {
			if len(tier) < least {
				continue
			}
			files := slices.Concat(tier, stranded(t.files, tier))
			files = p.oneJobOf(files[:min(len(files), p.MaxThreshold)], p.MinThreshold)
			files = p.withinMemory(files)
			files = slices.Concat(files, p.littleBelow(t, totalSize(files)))
			if totalSize(files) <= p.Room && isBetterTier(files, best.Inputs) {
				best = p.merge(t.shard, files)
			}
		}
	})
	return best
}

// withinMemory narrows a merge of files that have huge rows, but not below the threshold.
func (p *planner) withinMemory(files []File) []File {
	for p.Memory > 0 && len(files) > p.MinThreshold && Memory(files) > p.Memory {
		files = files[:len(files)-1]
	}
	return files
}

// stranded returns the files of a shard that are smaller and older than all of a tier. As a table grows
// the files that reach a shard grow too, and no more of their size will come.
func stranded(shard, tier []File) []File {
	oldest := slices.MinFunc(tier, func(a, b File) int { return cmp.Compare(a.ID, b.ID) })
	return slices.DeleteFunc(slices.Clone(shard), func(f File) bool { return f.Live >= tier[0].Live || f.ID >= oldest.ID })
}

// littleBelow returns the files under a shard if they add little to a merge of so many bytes in it.
// Nothing else might ever bring them together with the deletions that cover them.
func (p *planner) littleBelow(t *tree, merging int64) (files []File) {
	below := t.size - totalSize(t.files)
	if below > max(merging/2, min(p.MinSSTableBytes, p.FileBytes)) || merging+below > p.JobBytes() {
		return nil
	}
	for child := range t.eachChild {
		files = append(files, child.allFiles()...)
	}
	return files
}

func isBetterTier(files, than []File) bool {
	if len(files) != len(than) {
		return len(files) > len(than)
	}
	return liveSize(files) < liveSize(than)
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
		n, total := 1, rest[0].Live
		for ; n < len(rest) && joinsTier(o, rest[0].Live, total, n, rest[n].Live); n++ {
			total += rest[n].Live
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
