package compaction

import "cmp"

// Consolidation merges all the files of a shard into one run. That is what the leveled strategy does
// to keep reads and space low, the time-window strategy to a closed window, every strategy when the
// disk is short of space, and a major compaction. A shard that is too large for one job first has its
// own files cut and handed to its children.

const (
	// A shard's own files are handed down once they are a third of its surplus, or enough to be worth reclaiming.
	splitShare = 3
	// maxSplitDepth keeps that from making more than 16 files at a time.
	maxSplitDepth = 2
)

// consolidate returns the next step to a single run, where that frees the most for each byte rewritten.
// The tree must have a surplus.
func (l Layout) consolidate(t *tree) Job {
	if len(t.files) > 0 && l.fitsOneJob(t) {
		return l.mergeAll(t)
	}
	if own := totalSize(t.files); own > min(t.surplus()/splitShare, t.size/reclaimShare) {
		return l.split(t, l.oneJobOf(bySize(t.files), 1))
	}
	var best *tree
	for child := range t.eachChild {
		if best == nil || child.yield() > best.yield() {
			best = child
		}
	}
	return l.consolidate(best)
}

func (t *tree) yield() float64 { return float64(t.surplus()) / float64(t.size) }

// fitsOneJob reports whether the tree is to be merged in one go: it is small, or would gain nothing by being split first.
func (l Layout) fitsOneJob(t *tree) bool {
	oneFile := len(t.files) == 1 && t.children == [children]*tree{}
	return t.size <= l.JobBytes() || oneFile || t.shard.Depth == MaxDepth
}

func (l Layout) mergeAll(t *tree) Job {
	job := l.merge(t.shard, t.allFiles())
	job.Consolidates = true
	return job
}

// split returns the job that hands some of a shard's own files to shards that fit one job.
func (l Layout) split(t *tree, files []File) Job {
	fitting := Layout{FileBytes: l.JobBytes()}.DepthFor(t.shard, t.size)
	job := l.merge(t.shard, files)
	job.Depth = max(job.Depth, min(fitting, t.shard.Depth+maxSplitDepth))
	return job
}

// oneJobOf returns as many of the first files as one job may read, and no fewer than least.
func (l Layout) oneJobOf(files []File, least int) []File {
	var size int64
	for i, f := range files {
		size += f.Size
		if size > l.JobBytes() && i >= least {
			return files[:i]
		}
	}
	return files
}

// nextMajor returns a step of a major compaction, and whether its output needs no other.
func (l Layout) nextMajor(t *tree) (job Job, final bool) {
	if l.fitsOneJob(t) {
		return l.mergeAll(t), true
	}
	if len(t.files) > 0 {
		return l.split(t, l.oneJobOf(t.files, 1)), false
	}
	return l.nextMajor(cmp.Or(t.children[:]...))
}
