package compaction

// A tree holds the files of a shard, and under it those of the shards within.
type tree struct {
	shard    Shard
	files    []File
	children [children]*tree // nil where there are no files

	// All of these count the children's files too.
	size int64 // on disk
	run  int64 // the live bytes of the largest set of files of which no two share a shard
}

// arrange sorts files into their shards.
func (l Layout) arrange(files []File) *tree {
	root := new(tree)
	for _, f := range files {
		t := root
		for l.FileBytes > 0 && t.shard.Depth < f.Depth {
			i := t.shard.childOf(f.First)
			if t.children[i] == nil {
				t.children[i] = &tree{shard: ShardAt(f.First, t.shard.Depth+1)}
			}
			t = t.children[i]
		}
		t.files = append(t.files, f)
	}
	root.measure()
	return root
}

func (t *tree) measure() {
	t.size = totalSize(t.files)
	for child := range t.eachChild {
		child.measure()
		t.size += child.size
		t.run += child.run
	}
	for _, f := range t.files {
		t.run = max(t.run, f.Live)
	}
}

// surplus returns the bytes that lie beside the largest run. A full merge frees at most about so much.
func (t *tree) surplus() int64 { return t.size - t.run }

func (t *tree) eachChild(yield func(*tree) bool) {
	for _, child := range t.children {
		if child != nil && !yield(child) {
			return
		}
	}
}

// walk visits the tree and all below it.
func (t *tree) walk(visit func(*tree)) {
	visit(t)
	for child := range t.eachChild {
		child.walk(visit)
	}
}

func (t *tree) allFiles() (files []File) {
	t.walk(func(below *tree) { files = append(files, below.files...) })
	return files
}

// deepest returns the greatest sum of a count over the shards that hold any one token.
func (t *tree) deepest(count func([]File) int) int {
	below := 0
	for child := range t.eachChild {
		below = max(below, child.deepest(count))
	}
	return count(t.files) + below
}
