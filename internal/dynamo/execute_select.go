package dynamo

import (
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/partiql"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// executeSelect appends a page of items to the reply. Each of the plan's reads is charged for on its own.
func (c *call) executeSelect(in *executeRequest, s *statement, out *executeReply) error {
	p, plan, err := planSelect(in, s)
	if err != nil {
		return err
	}
	if p.keys().MultiAttribute() {
		c.warnOnce("PartiQL on a multi-attribute key",
			"a PartiQL statement reads an index with several attributes in a key, which AWS refuses", "table", p.Table.Name, "index", p.Index.Name)
	}
	reads := plan.Reads
	var at cursor
	if in.NextToken != nil {
		if err := at.resume(*in.NextToken, s.fingerprint(), p, plan); err != nil {
			return err
		}
	}
	for at.Read < len(reads) && p.last == nil {
		read := reads[at.Read]
		p.Partition = read.Partition
		p.Sort = store.SortCondition{Prefix: read.Prefix, Operator: read.Sort.Operator, Values: read.Sort.Values}
		p.After = at.After
		if err := p.fill(c, &in.meter); err != nil {
			return err
		}
		ended, err := c.readEnded(p, read)
		if err != nil {
			return err
		}
		at.After = p.last
		if ended {
			at.Read++
			at.After = nil
		}
	}
	if at.Read < len(reads) {
		out.LastEvaluatedKey = p.last
		at.Fingerprint = s.fingerprint()
		out.NextToken, err = c.token(at, p)
	}
	return err
}

func planSelect(in *executeRequest, s *statement) (*page, *partiql.Plan, error) {
	index, err := s.Source(s.table)
	if err != nil {
		return nil, nil, err
	}
	p := &page{filter: s.Where, projection: s.Columns, flat: true}
	p.Selection = store.Selection{Table: s.table, Index: index, Consistent: in.ConsistentRead}
	if in.Limit != nil {
		p.Limit = int(*in.Limit)
	}
	if err := p.checkIndex("Strongly consistent read is not supported on Global Secondary Indexes"); err != nil {
		return nil, nil, err
	}
	plan, err := s.Plan(s.table, index)
	if err != nil {
		return nil, nil, err
	}
	p.Reverse = plan.Reverse
	return p, plan, nil
}

// readEnded reports whether the read that has just filled some of a page is known to have no more.
// A page that is full at the last key that the read can have needs no empty page after it.
func (c *call) readEnded(p *page, read partiql.Read) (bool, error) {
	keys := p.keys()
	switch {
	case p.last == nil:
		return true, nil
	case !read.Partition.Exists() || keys.MultiAttribute():
		return false, nil
	case len(keys) == 1:
		return p.Index == nil, nil
	case !read.Sort.EndsWith(p.last.Get(keys[1].Name), p.Reverse):
		return false, nil
	case p.Index == nil:
		return true, nil
	}
	rest := p.Selection // an index can have more entries with the same keys
	rest.After = p.last
	rest.Limit = 1
	ended := true
	err := c.eachItem(&rest, func(item.Stored) (more bool, err error) {
		ended = false
		return false, nil
	})
	return ended, err
}
