package dynamo

import (
	"cmp"
	"slices"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// The modes of contributor insights, and the actions that switch them.
const (
	insightsOfAll       = "ACCESSED_AND_THROTTLED_KEYS"
	insightsOfThrottled = "THROTTLED_KEYS"
	insightsEnable      = "ENABLE"
	insightsDisable     = "DISABLE"
)

// An insightsRequest names a table or one of its global indexes.
type insightsRequest struct{ TableName, IndexName *string }

func (in *insightsRequest) constrain(v *constraints) {
	v.table("tableName", in.TableName)
	v.name("indexName", in.IndexName)
}

func (in *insightsRequest) index() string { return *cmp.Or(in.IndexName, new("")) }

func (in *insightsRequest) find(t *catalog.Table) (*catalog.Insights, error) {
	if in.IndexName == nil {
		return &t.Insights, nil
	}
	x := t.Index(*in.IndexName)
	if x == nil || x.Local {
		return nil, fault.New(fault.ResourceNotFound, "Requested resource not found: Index: %s not found for table: %s", *in.IndexName, t.Name)
	}
	return &x.Insights, nil
}

type insightsSummary struct{ TableName, IndexName, ContributorInsightsStatus, ContributorInsightsMode string }

func (c *call) summariseInsights(table, index string, setting *catalog.Insights) insightsSummary {
	if setting.Mode == "" || !c.showsUnprovided() {
		return insightsSummary{table, index, statusDisabled, ""}
	}
	return insightsSummary{table, index, statusEnabled, setting.Mode}
}

func (c *call) updateContributorInsights(in *struct {
	insightsRequest
	ContributorInsightsAction, ContributorInsightsMode string
}) (any, error) {
	var v constraints
	in.constrain(&v)
	v.required("contributorInsightsAction", in.ContributorInsightsAction != "")
	v.oneOf("contributorInsightsAction", in.ContributorInsightsAction, insightsEnable, insightsDisable)
	v.oneOf("contributorInsightsMode", in.ContributorInsightsMode, insightsOfAll, insightsOfThrottled)
	if v != nil {
		return nil, v.err()
	}
	var mode string
	if in.ContributorInsightsAction == insightsEnable {
		mode = cmp.Or(in.ContributorInsightsMode, insightsOfAll)
	}
	var out insightsSummary
	_, err := c.alter(*in.TableName, func(t *catalog.Table) error {
		setting, err := in.find(t)
		if err != nil {
			return err
		}
		if setting.Mode != mode {
			*setting = catalog.Insights{Mode: mode, Changed: c.now()}
		}
		out = c.summariseInsights(t.Name, in.index(), setting)
		if mode == "" {
			return nil
		}
		return c.unprovided("contributor insights", "no flag does; `anillo hot` shows the busiest keys")
	})
	return out, err
}

func (c *call) describeContributorInsights(in *insightsRequest) (any, error) {
	var v constraints
	if in.constrain(&v); v != nil {
		return nil, v.err()
	}
	t, err := c.describable(&tableRequest{in.TableName})
	if err != nil {
		return nil, err
	}
	setting, err := in.find(t)
	if err != nil {
		return nil, err
	}
	return struct {
		insightsSummary
		LastUpdateDateTime float64
	}{c.summariseInsights(t.Name, in.index(), setting), epochSeconds(setting.Changed)}, nil
}

// listContributorInsights lists the tables and indexes for which they are on.
func (c *call) listContributorInsights(in *struct {
	TableName, NextToken *string
	MaxResults           *int
}) (any, error) {
	var v constraints
	if v.between("maxResults", in.MaxResults, 0, maxListed); v != nil {
		return nil, v.err()
	}
	names := c.catalog.Names()
	if in.TableName != nil {
		t, err := c.describable(&tableRequest{in.TableName})
		if err != nil {
			return nil, err
		}
		names = []string{t.Name}
	}
	var all []insightsSummary
	for _, name := range names {
		t := c.catalog.Table(name)
		if t == nil {
			continue // deleted meanwhile
		}
		all = append(all, c.summariseInsights(name, "", &t.Insights))
		for _, x := range t.Indexes {
			all = append(all, c.summariseInsights(name, x.Name, &x.Insights))
		}
	}
	key := func(s insightsSummary) string { return s.TableName + "/" + s.IndexName }
	all = slices.DeleteFunc(all, func(s insightsSummary) bool { return s.ContributorInsightsStatus == statusDisabled })
	slices.SortFunc(all, func(a, b insightsSummary) int { return cmp.Compare(key(a), key(b)) })
	if in.MaxResults != nil && *in.MaxResults == 0 { // the model's default
		in.MaxResults = nil
	}
	listed, last := listAfter(all, in.NextToken, in.MaxResults, key)
	return struct {
		ContributorInsightsSummaries []insightsSummary
		NextToken                    string
	}{listed, last}, nil
}
