package dynamo

import (
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/auth"
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

const (
	maxPolicyBytes = 20 << 10
	// noPolicy is the revision that a request expects if there must be no policy yet.
	noPolicy = "NO_POLICY"
)

type policyRequest struct {
	ResourceArn *string
	Policy      *string
	Expected    *string `json:"ExpectedRevisionId"`
	// Either answer will do, since a policy that is not enforced locks nobody out.
	ConfirmRemoveSelfResourceAccess bool
}

type policyReply struct {
	Policy   string
	Revision string `json:"RevisionId"`
}

func errNoPolicy(format string, args ...any) error {
	return fault.New(fault.PolicyNotFound, "Resource-based policy not found for the provided ResourceArn: "+format, args...)
}

func (in *policyRequest) checkRevision(p *catalog.Policy) error {
	switch {
	case in.Expected == nil || *in.Expected == p.Revision:
		return nil
	case p.Revision != "":
		return errNoPolicy("Requested update for policy with revision id %.*s, but the policy has revision id %s.", maxQuoted, *in.Expected, p.Revision)
	case *in.Expected != noPolicy:
		return errNoPolicy("%s", *in.ResourceArn)
	}
	return nil
}

// setPolicy gives a policy a new revision, unless the document is the same.
func (c *call) setPolicy(p *catalog.Policy, document string) error {
	switch parsed := jsontext.Value(document); {
	case len(document) > maxPolicyBytes:
		return fault.Parameter("Maximum policy size of %d bytes exceeded", maxPolicyBytes)
	case !parsed.IsValid() || parsed.Kind() != '{':
		return fault.Parameter("Invalid policy document: This policy contains invalid Json")
	}
	if document != p.Document {
		last, _ := strconv.ParseInt(p.Revision, 10, 64) // zero if there is none
		*p = catalog.Policy{Document: document, Revision: strconv.FormatInt(max(last+1, c.now().UnixMilli()), 10)}
	}
	return c.unprovided("resource policies", "no flag does; under --auth, give roles their permissions with GRANT")
}

// changePolicy edits the policy of a table or stream, if that has the revision that the request expects.
func (c *call) changePolicy(in *policyRequest, edit func(*catalog.Policy) error) error {
	r, err := c.resource(in.ResourceArn)
	if err != nil {
		return err
	}
	change := func(p *catalog.Policy) error {
		if err := in.checkRevision(p); err != nil {
			return err
		}
		return edit(p)
	}
	if r.stream == nil {
		_, err := c.alter(r.table.Name, func(t *catalog.Table) error { return change(&t.Policy) })
		return err
	}
	if err := c.authorise(auth.Alter, r.stream.Table); err != nil {
		return err
	}
	return c.catalog.ChangeStream(c.ctx, r.stream, func(s *catalog.Stream) error { return change(&s.Policy) })
}

func (c *call) putResourcePolicy(in *policyRequest) (any, error) {
	var v constraints
	if !v.required("policy", in.Policy != nil) {
		return nil, v.err()
	}
	var out policyReply
	err := c.changePolicy(in, func(p *catalog.Policy) error {
		err := c.setPolicy(p, *in.Policy)
		out.Revision = p.Revision
		return err
	})
	return out, err
}

func (c *call) deleteResourcePolicy(in *policyRequest) (any, error) {
	var out policyReply
	err := c.changePolicy(in, func(p *catalog.Policy) error {
		out.Revision = p.Revision
		*p = catalog.Policy{}
		return nil
	})
	return out, err
}

func (c *call) getResourcePolicy(in *policyRequest) (any, error) {
	r, err := c.resource(in.ResourceArn)
	if err != nil {
		return nil, err
	}
	var p catalog.Policy
	if r.stream != nil {
		p = r.stream.Policy
	} else {
		p = r.table.Policy
	}
	if p.Document == "" || !c.showsUnprovided() {
		return nil, errNoPolicy("%s", *in.ResourceArn)
	}
	return policyReply{Policy: p.Document, Revision: p.Revision}, nil
}
