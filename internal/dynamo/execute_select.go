package dynamo

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/partiql"
	"github.com/anillodb/anillo/internal/dynamo/store"
)

// A cursor is what a NextToken holds.
type cursor struct {
	Fingerprint string    `json:"f"`
	Read        int       `json:"r"`          // of the statement's plan
	After       item.Item `json:"k,omitzero"` // nil at the start of the read
}

var (
	errInvalidToken = fault.Invalid("Invalid NextToken")
	errForeignToken = fault.Invalid("NextToken does not match request")
)

// fingerprint ties a cursor to its statement. With any other it would silently skip items.
func fingerprint(text string, parameters []item.Value) string {
	h := sha256.New()
	h.Write([]byte(text))
	for _, v := range parameters {
		h.Write(v.AppendJSON(nil))
	}
	return hex.EncodeToString(h.Sum(nil)[:6])
}

func (at *cursor) token() (string, error) {
	encoded, err := json.Marshal(at)
	return base64.StdEncoding.EncodeToString(encoded), err
}

// resume moves a cursor at the start of a plan to where a token left off.
func (at *cursor) resume(token string, p *page, reads int) error {
	var saved cursor
	encoded, err := base64.StdEncoding.DecodeString(token)
	switch {
	case err != nil || json.Unmarshal(encoded, &saved) != nil:
		return errInvalidToken
	case saved.Fingerprint != at.Fingerprint:
		return errForeignToken
	case saved.Read < 0 || saved.Read >= reads || saved.After != nil && !p.Table.EntryKeys(p.Index).Matches(saved.After):
		return errInvalidToken
	}
	*at = saved
	return nil
}

// executeSelect appends a page of items to the reply. Each of the plan's reads is charged for on its own.
func (c *call) executeSelect(in *executeRequest, s *statement, fingerprint string, out *executeReply) error {
	p, reads, err := planSelect(in, s)
	if err != nil {
		return err
	}
	at := cursor{Fingerprint: fingerprint}
	if in.NextToken != nil {
		if err := at.resume(*in.NextToken, p, len(reads)); err != nil {
			return err
		}
	}
	for at.Read < len(reads) && p.last == nil {
		read := reads[at.Read]
		p.Partition = read.Partition
		p.Sort = store.SortCondition{Operator: read.Sort.Operator, Values: read.Sort.Values}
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
		out.NextToken, err = at.token()
	}
	return err
}

func planSelect(in *executeRequest, s *statement) (*page, []partiql.Read, error) {
	index, err := s.Source(s.table)
	if err != nil {
		return nil, nil, err
	}
	p := &page{projection: s.Columns, flat: true}
	p.Selection = store.Selection{Table: s.table, Index: index, Consistent: in.ConsistentRead}
	if in.Limit != nil {
		p.Limit = int(*in.Limit)
	}
	switch {
	case index == nil || index.Local:
	case index.Backfilling:
		return nil, nil, fault.Invalid("Cannot read from backfilling global secondary index: %s", index.Name)
	case p.Consistent:
		return nil, nil, fault.Invalid("Strongly consistent read is not supported on Global Secondary Indexes")
	case p.unprojected() != nil:
		return nil, nil, fault.Parameter("Global secondary index %s does not project [%s]", index.Name, strings.Join(p.unprojected(), ", "))
	}
	plan, err := s.Plan(s.table, index)
	if err != nil {
		return nil, nil, err
	}
	p.filter = plan.Filter
	p.Reverse = plan.Reverse
	return p, plan.Reads, nil
}

// readEnded reports whether the read that has just filled some of a page is known to have no more.
// A page that is full at the last key that the read can have needs no empty page after it.
func (c *call) readEnded(p *page, read partiql.Read) (bool, error) {
	keys := p.keys()
	switch {
	case p.last == nil:
		return true, nil
	case !read.Partition.Exists():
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
	err := c.store.Each(c.ctx, &rest, func(item.Stored) (more bool, err error) {
		ended = false
		return false, nil
	})
	return ended, err
}
