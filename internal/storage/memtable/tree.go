package memtable

import (
	"bytes"
	"unsafe"
)

// A node of a treap. Its key is two fields, compared in turn.
type node struct {
	child [2]ref
	key   ref
	value ref
}

const (
	left  = 0
	right = 1
)

// priority is a hash of where the key was stored, which a copy of the node shares.
func (n *node) priority() uint32 {
	h := uint64(n.key) * 0x9e3779b97f4a7c15
	return uint32((h ^ h>>32) * 0xd6e8feb86659fd93 >> 32)
}

// compare orders a key against a node's.
func (c chunks) compare(first, second []byte, n *node) int {
	field, rest := c.field(n.key)
	if order := bytes.Compare(first, field); order != 0 {
		return order
	}
	field, _ = cutField(rest)
	return bytes.Compare(second, field)
}

// around returns the nodes of a tree that are below, at and above a key of one field. Any may be nil.
func (c chunks) around(root ref, key []byte) (below, at, above *node) {
	for root != 0 {
		n := c.node(root)
		order := c.compare(key, nil, n)
		switch {
		case order < 0:
			above, root = n, n.child[left]
		case order > 0:
			below, root = n, n.child[right]
		default:
			return c.extreme(n.child[left], right, below), n, c.extreme(n.child[right], left, above)
		}
	}
	return below, nil, above
}

// extreme returns the outermost node on one side of a tree, or fallback if the tree is empty.
func (c chunks) extreme(root ref, side int, fallback *node) *node {
	for root != 0 {
		fallback = c.node(root)
		root = fallback.child[side]
	}
	return fallback
}

// An editor changes treaps. It copies the nodes allocated before frozen instead
// of changing them, so a root taken at that time remains a snapshot.
type editor struct {
	*arena
	frozen ref
}

// own makes the node at *link safe to change.
func (e editor) own(link *ref) *node {
	n := e.node(*link)
	if *link >= e.frozen {
		return n
	}
	*link = e.alloc(int(unsafe.Sizeof(node{})))
	clone := e.node(*link)
	*clone = *n
	return clone
}

// upsert returns the key's node, ready to change. A new one has no value.
func (e editor) upsert(link *ref, first, second []byte) *node {
	if *link == 0 {
		*link = e.alloc(int(unsafe.Sizeof(node{})))
		n := e.node(*link)
		n.key = e.alloc(fieldSize(first) + fieldSize(second))
		putField(putField(e.from(n.key), first), second)
		return n
	}
	n, side := e.own(link), left
	if order := e.compare(first, second, n); order == 0 {
		return n
	} else if order > 0 {
		side = right
	}
	found := e.upsert(&n.child[side], first, second)
	if found.value == 0 && found == e.node(n.child[side]) && found.priority() > n.priority() {
		*link, n.child[side], found.child[1-side] = n.child[side], found.child[1-side], *link
	}
	return found
}

// remove deletes a key of one field, which must be in the tree.
func (e editor) remove(link *ref, key []byte) {
	for {
		order := e.compare(key, nil, e.node(*link))
		switch {
		case order < 0:
			link = &e.own(link).child[left]
		case order > 0:
			link = &e.own(link).child[right]
		default:
			e.join(link, e.node(*link).child)
			return
		}
	}
}

// join hangs two trees from link. All keys of the left one are the lesser.
func (e editor) join(link *ref, trees [2]ref) {
	for trees[left] != 0 && trees[right] != 0 {
		top := left
		if e.node(trees[right]).priority() > e.node(trees[left]).priority() {
			top = right
		}
		*link = trees[top]
		link = &e.own(link).child[1-top]
		trees[top] = *link
	}
	*link = trees[left] | trees[right]
}

// split parts a tree into the keys below key and the rest.
func (e editor) split(root ref, key []byte, below, rest *ref) {
	for root != 0 {
		if e.compare(key, nil, e.node(root)) > 0 {
			*below = root
			below = &e.own(below).child[right]
			root = *below
		} else {
			*rest = root
			rest = &e.own(rest).child[left]
			root = *rest
		}
	}
	*below, *rest = 0, 0
}
