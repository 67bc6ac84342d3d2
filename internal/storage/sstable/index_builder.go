package sstable

import (
	"encoding/binary"
	"math/bits"

	"github.com/anillodb/anillo/internal/row"
)

const (
	// An index block is closed once it has both this many bytes and this many children. The
	// second limit keeps the tree shallow when keys are huge.
	indexBytes  = 4 << 10
	minChildren = 16
	// maxChildren closes a block of short keys, which would be large in memory.
	maxChildren = 250
	// maxHeight is more than minChildren needs for as many leaves as can be numbered.
	maxHeight = 10
)

// separator returns the shortest start of a key's token that the next key lacks, or nil if that
// would be the whole token. In an index it stands for the greatest token that starts so.
func separator(key, next row.Key) []byte {
	n := bits.LeadingZeros64(tokenOf(key)^tokenOf(next))/8 + 1
	if n >= tokenBytes {
		return nil
	}
	return key[:n]
}

// treeBuilder writes a tree's index blocks as they fill, holding one for each level.
type treeBuilder struct {
	out        *frameWriter
	compressor compressor
	levels     []*indexBuilder
	leaves     uint64
	// The last position added, which also ends every index block that is being built.
	key, clustering []byte
}

// indexBuilder is an index block in the making.
type indexBuilder struct {
	data     []byte
	children int
	// Each child is written as its difference from the one before.
	offset int64
	leaves uint64
}

func (b *indexBuilder) full() bool {
	return b.children >= maxChildren || len(b.data) >= indexBytes && b.children >= minChildren
}

// addLeaf adds a block that ends at the given position, or at a separator.
func (t *treeBuilder) addLeaf(h handle, key, clustering []byte) {
	// Closing a block only when more follows means that the top one is always left for the root.
	for level := range t.levels {
		if t.levels[level].full() {
			t.add(level+1, t.write(level))
		}
	}
	t.key, t.clustering = append(t.key[:0], key...), append(t.clustering[:0], clustering...)
	t.leaves++
	t.add(0, h)
}

func (t *treeBuilder) add(level int, h handle) {
	if level == len(t.levels) {
		t.levels = append(t.levels, new(indexBuilder))
	}
	b := t.levels[level]
	for _, n := range [...]uint64{
		uint64(h.offset - b.offset), uint64(h.length), t.leaves - b.leaves,
		uint64(len(t.key)), uint64(len(t.key) + len(t.clustering)),
	} {
		b.data = binary.AppendUvarint(b.data, n)
	}
	b.data = append(append(b.data, t.key...), t.clustering...)
	b.children, b.offset, b.leaves = b.children+1, h.end(), t.leaves
}

func (t *treeBuilder) write(level int) handle {
	b := t.levels[level]
	h := t.out.block(indexBlock, t.compressor, append(binary.AppendUvarint(nil, uint64(b.children)), b.data...))
	*b = indexBuilder{data: b.data[:0]}
	return h
}

// treeRoot locates a tree. Its height is 0 if the tree is empty.
type treeRoot struct {
	handle
	height int
}

func (t *treeBuilder) finish() treeRoot {
	root := treeRoot{height: len(t.levels)}
	for level := range t.levels {
		if t.levels[level].children == 0 {
			continue
		}
		if root.handle = t.write(level); level+1 < root.height {
			t.add(level+1, root.handle)
		}
	}
	return root
}
