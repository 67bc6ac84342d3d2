package compaction

import (
	"bytes"
	"slices"
	"time"
)

// expired returns the files that can be deleted unread: everything in them is dead and past its
// grace, and none of it can shadow anything that stays.
func expired(files []File, limits Limits) []File {
	var dead, kept []File
	for _, f := range files {
		if f.MaxExpiry < limits.GCBefore && f.MaxTimestamp < limits.OldestElsewhere {
			dead = append(dead, f)
		} else {
			kept = append(kept, f)
		}
	}
	// A dead file that has to stay holds data that other dead files may shadow in turn.
	for i := 0; i < len(kept) && len(dead) > 0; i++ {
		dead = slices.DeleteFunc(dead, func(f File) bool {
			needed := mayShadow(f, kept[i])
			if needed {
				kept = append(kept, f)
			}
			return needed
		})
	}
	return dead
}

// mayShadow reports whether a deletion in f could cover a write in other.
func mayShadow(f, other File) bool {
	return other.MinTimestamp <= f.MaxTimestamp &&
		bytes.Compare(other.First, f.Last) <= 0 && bytes.Compare(f.First, other.Last) <= 0
}

// pickGarbage returns a job that rewrites, alone, the file with the largest share of droppable
// tombstones. The output is a new file, so a rewrite that frees nothing is not repeated before
// TombstoneInterval has passed again.
func (p *planner) pickGarbage(files []File) Job {
	var job Job
	highest := p.TombstoneThreshold
	for _, f := range files {
		share := f.Droppable(p.GCBefore)
		if share <= highest || p.Now-f.Created <= int64(p.TombstoneInterval/time.Second) || f.Size > p.Room {
			continue
		}
		blocks := func(other File) bool { return other.ID != f.ID && mayShadow(f, other) }
		if p.UncheckedTombstones || !slices.ContainsFunc(files, blocks) {
			job = p.merge(ShardAt(f.First, f.Depth), []File{f})
			highest = share
		}
	}
	return job
}

// pickTrimmed returns a job that rewrites, alone, the file of which the largest share was given up, if space is short.
func (p *planner) pickTrimmed(files []File) (job Job) {
	if !p.Short {
		return job
	}
	highest := 1.0 / reclaimShare
	for _, f := range files {
		share := float64(f.Size-f.Live) / float64(f.Size)
		if share > highest && f.Size <= p.Room {
			job = p.merge(ShardAt(f.First, f.Depth), []File{f})
			highest = share
		}
	}
	return job
}
