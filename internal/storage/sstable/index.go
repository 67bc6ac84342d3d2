package sstable

import (
	"bytes"
	"context"
	"encoding/binary"
	"sort"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

const (
	// An index block is closed once it has both this many bytes and this many children. The
	// second limit keeps the tree shallow when keys are huge.
	indexBytes  = 4 << 10
	minChildren = 16
	// maxHeight is more than minChildren needs for as many leaves as can be numbered.
	maxHeight = 10
)

// child is an entry of an index block.
type child struct {
	slot   atomic.Pointer[block]
	offset int64
	length uint32
	// leaves counts the tree's leaves up to and including those under this child.
	leaves uint32
	// The last key under the child is at [key, clustering) in the parent's data, and the last
	// clustering at [clustering, end).
	key, clustering, end uint32
	misses               atomic.Uint32 // by reads that found the cache full
}

func (c *child) handle() handle { return handle{c.offset, c.length} }

// tokenOf returns a key's first eight bytes as a number that sorts as they do.
func tokenOf(key []byte) uint64 {
	var token [8]byte
	copy(token[:], key)
	return binary.BigEndian.Uint64(token[:])
}

// search is sort.Search over keys whose tokens are known. It calls reached only to break ties.
func search(tokens []uint64, token uint64, reached func(i int) bool) int {
	low, high := 0, len(tokens)
	for low < high {
		mid := int(uint(low+high) >> 1)
		if tokens[mid] > token || tokens[mid] == token && reached(mid) {
			high = mid
		} else {
			low = mid + 1
		}
	}
	return low
}

func (b *block) parseIndex() bool {
	r := codec.NewReader(b.data)
	n := r.Count()
	b.tokens, b.children = make([]uint64, n), make([]child, n)
	var offset, leaves uint64
	for i := range b.children {
		c := &b.children[i]
		offset += r.Uvarint()
		c.offset, c.length = int64(offset), uint32(r.Uvarint())
		offset += uint64(c.length)
		leaves += r.Uvarint()
		c.leaves = uint32(leaves)
		keyBytes, last := r.Uvarint(), r.Bytes()
		if keyBytes > uint64(len(last)) {
			return false
		}
		c.end = uint32(len(b.data) - r.Len())
		c.key = c.end - uint32(len(last))
		c.clustering = c.key + uint32(keyBytes)
		b.tokens[i] = tokenOf(last[:keyBytes])
	}
	return n > 0 && r.Err() == nil
}

// tree is a B-tree over the data blocks, or the filter blocks, of a file. Those are its leaves,
// numbered from 0. The tree of a file without a filter has no root.
type tree struct {
	root   *block
	height int // levels of index blocks
}

func (t *tree) leaves() int { return int(t.root.children[len(t.root.children)-1].leaves) }

// descend walks from the root to a leaf, taking the child that choose names in each block.
// It returns nil if choose names none.
func (t *tree) descend(ctx context.Context, r *frameReader, choose func(*block) int) (*child, error) {
	for b, level := t.root, t.height; ; level-- {
		i := choose(b)
		if i == len(b.children) {
			return nil, nil
		}
		if level == 1 {
			return &b.children[i], nil
		}
		var err error
		if b, err = r.load(ctx, &b.children[i], indexBlock); err != nil {
			return nil, err
		}
	}
}

// find returns the first leaf that ends at or after a position, or nil if there is none.
func (t *tree) find(ctx context.Context, r *frameReader, key row.Key, clustering []byte) (*child, error) {
	token := tokenOf(key)
	return t.descend(ctx, r, func(b *block) int {
		return search(b.tokens, token, func(i int) bool {
			c := &b.children[i]
			if order := bytes.Compare(b.data[c.key:c.clustering], key); order != 0 {
				return order > 0
			}
			return bytes.Compare(b.data[c.clustering:c.end], clustering) >= 0
		})
	})
}

// leaf returns leaf number n, or nil if there are not that many.
func (t *tree) leaf(ctx context.Context, r *frameReader, n int) (*child, error) {
	return t.descend(ctx, r, func(b *block) int {
		return sort.Search(len(b.children), func(i int) bool { return int(b.children[i].leaves) > n })
	})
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

// addLeaf adds a block that ends at the given position.
func (t *treeBuilder) addLeaf(h handle, key row.Key, clustering []byte) {
	// Closing a block only when more follows means that the top one is always left for the root.
	for level := range t.levels {
		if b := t.levels[level]; len(b.data) >= indexBytes && b.children >= minChildren {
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
