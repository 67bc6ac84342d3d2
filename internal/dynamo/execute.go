package dynamo

import (
	"context"

	"github.com/go-json-experiment/json"
)

// ExecuteStatement runs PartiQL from inside the process, with a role's permissions,
// and looks at no more than limit items. It returns the JSON that a client would get.
func (s *Server) ExecuteStatement(ctx context.Context, role, text string, consistent bool, limit int) ([]byte, error) {
	c := &call{Server: s, ctx: ctx, role: role, reply: []byte{'{'}}
	if err := json.MarshalWrite(&c.body, map[string]any{"Statement": text, "ConsistentRead": consistent, "Limit": limit}); err != nil {
		return nil, err
	}
	out, err := decoded((*call).executeStatement)(c)
	if err == nil {
		err = c.finish(out)
	}
	if err != nil {
		return nil, exception(err)
	}
	return c.reply, nil
}
