package dynamo

import (
	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

type ttlSpecification struct {
	Enabled       *bool
	AttributeName *string
}

func (c *call) updateTimeToLive(in *struct {
	TableName               *string
	TimeToLiveSpecification *ttlSpecification
}) (any, error) {
	var v constraints
	v.table("tableName", in.TableName)
	wanted := in.TimeToLiveSpecification
	if v.required("timeToLiveSpecification", wanted != nil) {
		const field = "timeToLiveSpecification.attributeName"
		if v.required("timeToLiveSpecification.enabled", wanted.Enabled != nil); v.required(field, wanted.AttributeName != nil) {
			v.length(field, *wanted.AttributeName, len(*wanted.AttributeName), 1, maxNameLength)
		}
	}
	if v != nil {
		return nil, v.err()
	}
	_, err := c.alter(*in.TableName, func(t *catalog.Table) error {
		switch {
		case t.TTL != "" && t.TTL != *wanted.AttributeName:
			return fault.Invalid("TimeToLive is active on a different AttributeName: current AttributeName is %s", t.TTL)
		case t.TTL != "" && *wanted.Enabled:
			return fault.Invalid("TimeToLive is already enabled")
		case t.TTL == "" && !*wanted.Enabled:
			return fault.Invalid("TimeToLive is already disabled")
		case *wanted.Enabled:
			t.TTL = *wanted.AttributeName
		default:
			t.TTL = ""
		}
		return nil
	})
	return struct{ TimeToLiveSpecification *ttlSpecification }{wanted}, err
}

func (c *call) describeTimeToLive(in *tableRequest) (any, error) {
	t, err := c.describable(in)
	if err != nil {
		return nil, err
	}
	d := struct{ TimeToLiveStatus, AttributeName string }{statusDisabled, t.TTL}
	if t.TTL != "" {
		d.TimeToLiveStatus = statusEnabled
	}
	return map[string]any{"TimeToLiveDescription": d}, nil
}
