package dynamo

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/budget"
	"github.com/anillodb/anillo/internal/dynamo/capacity"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/expr"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// maxPageBytes is how much one request reads, counted before its filter.
const maxPageBytes = 1 << 20

// A page is one request's worth of a query or scan. Its Selection's Limit is exact.
type page struct {
	store.Selection
	filter     *expr.Condition
	projection expr.Projection
	flat       bool // the projection is PartiQL's
	countOnly  bool
	whole      bool // all attributes are wanted, whatever the index holds

	scanned, matched, size int
	last                   item.Item // the keys to go on from, unless the selection has ended
}

// unprojected returns the attributes that the page is to show and its index lacks.
func (p *page) unprojected() []string {
	names := make([]string, len(p.projection))
	for i, path := range p.projection {
		names[i] = path[0].Name
	}
	return p.Table.Unprojected(p.Index, names)
}

// checkIndex refuses what a global index cannot give. PartiQL has its own words for a consistent read.
func (p *page) checkIndex(notConsistent string) error {
	switch x := p.Index; {
	case x == nil || x.Local:
	case x.Backfilling:
		return fault.Invalid("Cannot read from backfilling global secondary index: %s", x.Name)
	case p.Consistent:
		return fault.Invalid("%s", notConsistent)
	case p.whole && x.Projection != catalog.ProjectAll:
		return fault.Parameter("Select type ALL_ATTRIBUTES is not supported for global secondary index %s because its projection type is not ALL", x.Name)
	case p.unprojected() != nil:
		return fault.Parameter("Global secondary index %s does not project [%s]", x.Name, strings.Join(p.unprojected(), ", "))
	}
	return nil
}

// checkScalars refuses a projection or filter that leads into a key attribute.
func (p *page) checkScalars() error {
	if p.filter == nil {
		return checkScalars(p.Table, p.projection...)
	}
	return checkScalars(p.Table, slices.AppendSeq(slices.Clone(p.projection), p.filter.Paths())...)
}

// startsAtKeys reports whether the key to continue after has the right attributes, whatever their types.
func (p *page) startsAtKeys() bool {
	keys := p.Table.EntryKeys(p.Index)
	return len(p.After) == len(keys) && len(keys.Of(p.After)) == len(keys)
}

// fetches reports whether the page must go to the table for each entry, as only a local index can.
func (p *page) fetches() bool {
	return p.Index != nil && p.Index.Local && p.Index.Projection != catalog.ProjectAll && (p.whole || p.unprojected() != nil)
}

// fill reads the page, and appends its items to the reply, each with a comma after it.
func (p *page) fill(c *call, m *meter) error {
	if err := c.strikeRead(p.Table, p.Index, p.Consistent); err != nil {
		return err
	}
	if err := c.throttle.AdmitRead(p.Table, p.Index, p.Partition); err != nil {
		return err
	}
	scannedBefore, matchedBefore := p.scanned, p.matched
	fetches, sizeBefore := p.fetches(), p.size
	p.Memory = &c.memory
	err := c.eachItem(&p.Selection, func(entry item.Stored) (more bool, err error) {
		p.scanned++
		p.size += entry.Size()
		more = p.scanned != p.Limit && p.size < maxPageBytes
		if !more || fetches {
			if p.last, err = c.decodePart(entry, func(string) bool { return false }); err != nil {
				return false, err
			}
		}
		found := entry
		if fetches {
			if found, err = m.read(c, store.Lookup{Table: p.Table, Key: p.last}, p.Consistent); err != nil {
				return false, err
			}
			defer c.memory.Give(store.ReplyCopies * len(found))
		}
		if more {
			p.last = nil
		} else {
			p.last = p.Table.EntryKeys(p.Index).Of(p.last)
		}
		return more, p.offer(c, entry, found)
	})
	if errors.Is(err, budget.ErrShort) {
		return err
	}
	m.charge(c, capacity.Read(p.Table, p.Index, p.size-sizeBefore, p.Consistent), p.Partition)
	m.watchRead(c, p.Table, p.Index, p.Partition, p.size-sizeBefore, p.Consistent)
	c.watchPage(p, p.scanned-scannedBefore, p.matched-matchedBefore)
	return err
}

// reads reports whether the filter or the projection looks at an attribute.
func (p *page) reads(name string) bool { return p.filter.Reads(name) || p.projection.Reads(name) }

// decodePart decodes an item that has been read, but for the long attributes that are not needed.
func (c *call) decodePart(found item.Stored, needed func(name string) bool) (item.Item, error) {
	part, _ := found.Split(needed)
	if err := c.fitDecoded(part); err != nil {
		return nil, err
	}
	return part.Item()
}

// offer filters and projects one item, which is the entry itself unless it was fetched.
// The filter sees only the entry.
func (p *page) offer(c *call, entry, found item.Stored) (err error) {
	var it item.Item
	if len(found) == 0 {
		return nil // deleted since its entry was read
	}
	if p.filter != nil || p.projection != nil {
		if it, err = c.decodePart(entry, p.reads); err != nil || !p.filter.Holds(it) {
			return err
		}
	}
	if p.projection != nil && !bytes.Equal(found, entry) {
		if it, err = c.decodePart(found, p.reads); err != nil {
			return err
		}
	}
	p.matched++
	if p.countOnly {
		return nil
	}
	if err := c.replyClaim.Cover(len(c.reply) + len(found)); err != nil {
		return err
	}
	switch {
	case p.projection != nil && p.flat:
		c.reply = expr.Flatten(p.projection, it).AppendJSON(c.reply)
	case p.projection != nil:
		c.reply = p.projection.Apply(it).AppendJSON(c.reply)
	case p.whole:
		c.reply = append(c.reply, found.JSON()...)
	default:
		c.reply = append(c.reply, entry.JSON()...)
	}
	c.reply = append(c.reply, ',')
	return nil
}

// addItems puts in the reply a list of whatever fill appends.
func (c *call) addItems(fill func() error) error {
	c.reply = append(c.reply, `"Items":[`...)
	err := fill()
	c.reply = append(bytes.TrimSuffix(c.reply, []byte(",")), "],"...)
	return err
}
