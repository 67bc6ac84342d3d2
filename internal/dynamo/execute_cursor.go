package dynamo

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"

	"github.com/go-json-experiment/json"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/dynamo/fault"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/dynamo/partiql"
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
func (s *statement) fingerprint() string {
	h := sha256.New()
	h.Write([]byte(*s.request.Statement))
	for _, v := range s.parameters {
		h.Write(v.AppendJSON(nil))
	}
	return hex.EncodeToString(h.Sum(nil)[:6])
}

// token returns the NextToken of a page that has ended at the cursor. Below feature level 3 it may
// reach a node of the first release, whose tokens are just the keys of the page's last entry.
func (c *call) token(at cursor, p *page) (string, error) {
	var content any = at
	if !c.catalog.Speaks(metadata.Level3) {
		content = p.last
	}
	encoded, err := json.Marshal(content)
	return base64.StdEncoding.EncodeToString(encoded), err
}

// resume moves a cursor at the start of a plan to where a token left off.
func (at *cursor) resume(token, fingerprint string, p *page, plan *partiql.Plan) error {
	encoded, err := base64.StdEncoding.DecodeString(token)
	if err != nil {
		return errInvalidToken
	}
	keys := p.Table.EntryKeys(p.Index)
	var last item.Item
	if json.Unmarshal(encoded, &last) == nil && keys.Matches(last) {
		return at.resumeAfter(last, p, plan)
	}
	var saved cursor
	switch {
	case json.Unmarshal(encoded, &saved) != nil:
		return errInvalidToken
	case saved.Fingerprint != fingerprint:
		return errForeignToken
	case saved.Read < 0 || saved.Read >= len(plan.Reads) || saved.After != nil && !keys.Matches(saved.After):
		return errInvalidToken
	}
	*at = saved
	return nil
}

func (at *cursor) resumeAfter(last item.Item, p *page, plan *partiql.Plan) error {
	read, inside := plan.Locate(p.keys(), last)
	if read < 0 {
		return errInvalidToken
	}
	at.Read = read
	if inside {
		at.After = last
	}
	return nil
}
