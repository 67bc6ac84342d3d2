package sstable

import "bytes"

// SkipElements passes over whole blocks. The index knows no paths, so it searches by the blocks'
// first entries, in steps that double and then halve.
func (c *cursor) SkipElements(clustering, before []byte) {
	skippable := func(entry int) bool {
		e := c.block.decode(entry, &c.entry)
		return bytes.Equal(e.Clustering, clustering) && (before == nil || bytes.Compare(e.Path, before) < 0)
	}
	if c.block == nil || c.head.flags&continues == 0 || !skippable(c.to-1) {
		return
	}
	enter := func(number int) bool {
		return c.enterStart(number) && bytes.Equal(c.head.key, c.key) && skippable(c.from)
	}
	first := c.block.number
	last, growing := first, true
	for step := 1; step > 0; {
		if enter(last + step) {
			last += step
		} else if c.err != nil {
			return
		} else {
			growing = false
		}
		if growing {
			step *= 2
		} else {
			step /= 2
		}
	}
	if last == first {
		c.enterEnd(c.leaf(first))
	} else {
		enter(last)
	}
}
