package sstable

import (
	"bytes"
	"context"
	"encoding/binary"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/anillodb/anillo/internal/codec"
	"github.com/anillodb/anillo/internal/row"
)

const tokenBytes = 8

// layout is what an index block says of its children, beyond their tokens. A cached child is reached without it.
type layout struct {
	offsets []int64
	lengths []uint32
	// leaves counts the tree's leaves up to the end of each child. It has only the first count
	// if the others rise by one.
	leaves []uint32
	// tails has where each child's tail ends in the block's data, or is nil if all are empty. A tail
	// is the rest of the last key, and the last clustering. Without one, the child has all of its token.
	tails []uint32
}

// child is an entry of an index block. The zero value is none.
type child struct {
	parent *block
	i      int
}

func (c child) exists() bool                 { return c.parent != nil }
func (c child) slot() *atomic.Pointer[block] { return &c.parent.slots[c.i] }

func (c child) handle() handle {
	return handle{c.parent.layout.offsets[c.i], c.parent.layout.lengths[c.i]}
}

// lastLeaf returns the number of the last leaf under the child, or its own if it is one.
func (c child) lastLeaf() int {
	leaves := c.parent.layout.leaves
	if c.i < len(leaves) {
		return int(leaves[c.i]) - 1
	}
	return int(leaves[0]) - 1 + c.i
}

// cached returns the child's block if the cache holds it.
func (c child) cached() *block {
	b := c.slot().Load()
	// The test spares hot blocks a write that cores would fight over.
	if b != nil && !b.used.Load() {
		b.used.Store(true)
	}
	return b
}

// tokenOf returns a key's first eight bytes as a number that sorts as they do.
func tokenOf(key []byte) uint64 {
	var token [tokenBytes]byte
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

// findChild returns the first child that ends at or after a position, or the number of children.
func (b *block) findChild(key row.Key, clustering []byte) int {
	return search(b.tokens, tokenOf(key), func(i int) bool {
		tail := b.tail(i)
		if len(tail) == 0 || len(key) < tokenBytes {
			return true
		}
		r := codec.NewReader(tail)
		if order := bytes.Compare(r.Bytes(), key.Raw()); order != 0 {
			return order > 0
		}
		return bytes.Compare(r.Rest(), clustering) >= 0
	})
}

func (b *block) tail(i int) []byte {
	tails := b.layout.tails
	switch {
	case tails == nil:
		return nil
	case i == 0:
		return b.data[:tails[0]]
	}
	return b.data[tails[i-1]:tails[i]]
}

// newIndex gives b room for n children.
func (b *block) newIndex(n int) {
	b.slots = make([]atomic.Pointer[block], n)
	b.layout = &layout{offsets: make([]int64, n), lengths: make([]uint32, n)}
}

func (b *block) parseIndex(contents []byte) bool {
	r := codec.NewReader(contents)
	n := r.Count()
	if n == 0 {
		return false
	}
	b.newIndex(n)
	b.tokens = make([]uint64, n)
	l := b.layout
	l.leaves = make([]uint32, n)
	l.tails = make([]uint32, n)
	var end int64
	var leaves uint32
	for i := range n {
		l.offsets[i] = end + int64(r.Uvarint())
		l.lengths[i] = uint32(r.Uvarint())
		end = child{b, i}.handle().end()
		leaves += uint32(r.Uvarint())
		l.leaves[i] = leaves
		keyBytes, last := r.Uvarint(), r.Bytes()
		if keyBytes > uint64(len(last)) {
			return false
		}
		b.tokens[i] = tokenOf(last[:keyBytes])
		if keyBytes < tokenBytes {
			b.tokens[i] |= ^uint64(0) >> (8 * keyBytes)
		} else {
			b.data = append(codec.AppendBytes(b.data, last[tokenBytes:keyBytes]), last[keyBytes:]...)
		}
		l.tails[i] = uint32(len(b.data))
	}
	b.data = slices.Clone(b.data) // without the room to grow
	if len(b.data) == 0 {
		l.tails = nil
	}
	if int(leaves-l.leaves[0]) == n-1 {
		l.leaves = []uint32{l.leaves[0]}
	}
	return r.Err() == nil
}

// tree is a B-tree over the data blocks, or the filter blocks, of a file. Those are its leaves,
// numbered from 0.
type tree struct {
	frames *frameReader
	root   child
	height int // levels of index blocks; 0 for the tree of a file without a filter
	// streaming keeps the lowest index blocks, which are nearly all, out of the cache.
	streaming bool
}

// descend walks from the root to a leaf, taking the child that choose names in each block.
// It returns no child if choose names none.
func (t *tree) descend(ctx context.Context, choose func(*block) int) (child, error) {
	at := t.root
	for level := t.height; level > 0; level-- {
		b := at.cached()
		if b == nil {
			var err error
			b, err = t.read(ctx, at, level)
			if err != nil {
				return child{}, err
			}
		}
		at = child{b, choose(b)}
		if at.i == len(b.slots) {
			return child{}, nil
		}
	}
	return at, nil
}

func (t *tree) read(ctx context.Context, at child, level int) (*block, error) {
	if t.streaming && level == 1 {
		return t.frames.readBlock(ctx, at.handle(), indexBlock)
	}
	return t.frames.load(ctx, at, indexBlock)
}

// find returns the first leaf that ends at or after a position, if there is one.
func (t *tree) find(ctx context.Context, key row.Key, clustering []byte) (child, error) {
	return t.descend(ctx, func(b *block) int { return b.findChild(key, clustering) })
}

// leaf returns leaf number n, if there are that many.
func (t *tree) leaf(ctx context.Context, n int) (child, error) {
	return t.descend(ctx, func(b *block) int {
		return sort.Search(len(b.slots), func(i int) bool { return child{b, i}.lastLeaf() >= n })
	})
}

func (t *tree) last(ctx context.Context) (child, error) {
	return t.descend(ctx, func(b *block) int { return len(b.slots) - 1 })
}
