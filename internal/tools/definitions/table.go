package definitions

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/anillodb/anillo/internal/tools/definitions/tree"
)

const (
	onDemand      = "PAY_PER_REQUEST"
	minNameLength = 3
)

// readRequests reads CreateTable's input or DescribeTable's output: one, a list, or the list in a test tool's configuration.
func (r *reader) readRequests(document *tree.Node) (known bool) {
	for _, n := range cmp.Or(document.Get("tables"), document.Get("Tables"), document).OneOrMany() {
		n = cmp.Or(n.Get("Table"), n.Get("TableDescription"), n)
		if !n.Get("KeySchema").Is(tree.List) && (n.Get("AttributeDefinitions") == nil || n.Get("TableName") == nil) {
			continue
		}
		known = true
		if table := r.addTable(n.Position, "", fromDescription(n).Without("data")); table != nil {
			r.addItems(table, n.Get("data").Elements()) // jest-dynalite's
		}
	}
	return known
}

// fromDescription gives the settings that DescribeTable reports the names that CreateTable has for them.
func fromDescription(n *tree.Node) *tree.Node {
	request := n.Without("BillingModeSummary", "TableClassSummary", "SSEDescription")
	request.Set("BillingMode", n.Get("BillingModeSummary", "BillingMode"))
	request.Set("TableClass", n.Get("TableClassSummary", "TableClass"))
	if sse := n.Get("SSEDescription"); sse.Get("Status").AsText() == "ENABLED" {
		request.Set("SSESpecification", sse.Map().Set("Enabled", sse.Scalar(tree.Bool, "true")).Set("KMSMasterKeyId", sse.Get("KMSMasterKeyArn")))
	}
	return request
}

// addTable returns nil if the definition has an error. A table that is defined twice alike is added once.
func (r *reader) addTable(at Position, logicalID string, definition *tree.Node) *Table {
	label := cmp.Or(logicalID, definition.Get("TableName").AsText(), "table")
	n, err := r.fit(definition, tableShape, label)
	switch {
	case err != nil:
		r.fail(err)
		return nil
	case n.Get("KeySchema") == nil:
		r.fail(at.Errorf("%s has no KeySchema", label))
		return nil
	case isTrue(n.Get("TimeToLiveSpecification", "Enabled")) && n.Get("TimeToLiveSpecification", "AttributeName").AsText() == "":
		r.fail(n.Get("TimeToLiveSpecification").Errorf("%s has a time to live without an AttributeName", label))
		return nil
	case n.Get("TableName") == nil && logicalID == "":
		r.fail(at.Errorf("the table has no TableName"))
		return nil
	case n.Get("TableName") == nil:
		n.Set("TableName", r.nameFor(at, logicalID))
	}
	r.found++
	r.dropSpareAttributes(n, label)
	table := newTable(at, r.settleBilling(n, label))
	table.LogicalID = logicalID
	earlier := r.byName[table.Name]
	switch {
	case earlier == nil:
		r.byName[table.Name] = table
		r.Tables = append(r.Tables, table)
		return table
	case !slices.Equal(earlier.Request, table.Request) || earlier.TTL != table.TTL:
		r.fail(at.Errorf("the table %s is defined in another way at %s", table.Name, earlier.Position))
		return nil
	}
	return earlier
}

// nameFor names a table that CloudFormation would give a random name.
func (r *reader) nameFor(at Position, logicalID string) *tree.Node {
	if given := r.given.Lookup(at, logicalID); given != nil {
		return given
	}
	name := logicalID
	if earlier := r.byName[name]; len(name) < minNameLength || earlier != nil && absolute(earlier.File) != absolute(at.File) {
		name = stem(at.File) + "-" + logicalID
	}
	r.inform(at, "%s has no TableName, so the table is named %s; --init-param %[1]s=NAME gives it another", logicalID, name)
	return at.Scalar(tree.String, name)
}

// newTable takes a definition that fits tableShape.
func newTable(at Position, n *tree.Node) *Table {
	table := &Table{
		Position: at, Name: n.Get("TableName").Text, Tags: map[string]string{},
		PointInTimeRecovery: isTrue(n.Get("PointInTimeRecoverySpecification", "PointInTimeRecoveryEnabled")),
		ContributorInsights: isTrue(n.Get("ContributorInsightsSpecification", "Enabled")),
	}
	if ttl := n.Get("TimeToLiveSpecification"); !isFalse(ttl.Get("Enabled")) {
		table.TTL = ttl.Get("AttributeName").AsText()
	}
	for _, key := range n.Get("KeySchema").Elements() {
		table.Keys = append(table.Keys, key.Get("AttributeName").AsText())
	}
	for _, tag := range n.Get("Tags").Elements() {
		table.Tags[tag.Get("Key").AsText()] = tag.Get("Value").AsText()
	}
	request := n.Without("TimeToLiveSpecification", "PointInTimeRecoverySpecification", "ContributorInsightsSpecification", "StreamSpecification", "SSESpecification")
	enabled := at.Scalar(tree.Bool, "true")
	if stream := n.Get("StreamSpecification"); stream.Len() > 0 && !isFalse(stream.Get("StreamEnabled")) {
		request.Set("StreamSpecification", stream.Without().Set("StreamEnabled", enabled))
	}
	if sse := n.Get("SSESpecification"); isTrue(sse.Get("Enabled")) || isTrue(sse.Get("SSEEnabled")) {
		kind := cmp.Or(sse.Get("SSEType"), at.Scalar(tree.String, "KMS"))
		request.Set("SSESpecification", at.Map().Set("Enabled", enabled).Set("SSEType", kind).Set("KMSMasterKeyId", nonEmpty(sse.Get("KMSMasterKeyId"))))
	}
	table.Request = request.AppendJSON(nil)
	_ = table.Request.Canonicalize() // so that equal definitions have equal requests; the JSON is valid
	return table
}

func isTrue(n *tree.Node) bool  { return n.AsText() == "true" }
func isFalse(n *tree.Node) bool { return n.AsText() == "false" }

func nonEmpty(n *tree.Node) *tree.Node {
	if n.AsText() == "" {
		return nil
	}
	return n
}

// dropSpareAttributes leaves out the definitions of attributes that are no key, which say nothing of how the table behaves.
func (r *reader) dropSpareAttributes(n *tree.Node, label string) {
	isKey := map[string]bool{}
	for _, part := range slices.Concat([]*tree.Node{n}, n.Get("GlobalSecondaryIndexes").Elements(), n.Get("LocalSecondaryIndexes").Elements()) {
		for _, key := range part.Get("KeySchema").Elements() {
			isKey[key.Get("AttributeName").AsText()] = true
		}
	}
	n.Set("AttributeDefinitions", n.Get("AttributeDefinitions").Transform(func(attribute *tree.Node) *tree.Node {
		name := attribute.Get("AttributeName").AsText()
		if isKey[name] {
			return attribute
		}
		r.warn(attribute.Position, "%s defines the attribute %q, which is no key of it or of an index, so that is left out; AWS refuses it", label, name)
		return nil
	}))
}

// settleBilling makes a table on-demand unless it and all its global indexes have their capacity.
// Emulators do not mind a mix, so files have them; and a description of an on-demand table has zeros.
func (r *reader) settleBilling(n *tree.Node, label string) *tree.Node {
	provisioned, all := 0, append([]*tree.Node{n}, n.Get("GlobalSecondaryIndexes").Elements()...)
	for _, part := range all {
		capacity := part.Get("ProvisionedThroughput")
		if isPositive(capacity.Get("ReadCapacityUnits")) && isPositive(capacity.Get("WriteCapacityUnits")) {
			provisioned++
		}
	}
	mode := n.Get("BillingMode").AsText()
	switch {
	case mode != onDemand && provisioned == len(all), mode != "" && mode != onDemand && mode != "PROVISIONED":
		return n
	case mode == onDemand && provisioned > 0:
		r.warn(n.Position, "%s is billed by request, so its ProvisionedThroughput is left out; AWS refuses the two together", label)
	case mode != onDemand:
		r.warn(n.Position, "%s is billed by request, since it or a global index lacks ProvisionedThroughput", label)
	}
	withoutCapacity := func(part *tree.Node) *tree.Node { return part.Without("ProvisionedThroughput") }
	settled := withoutCapacity(n).Set("BillingMode", n.Scalar(tree.String, onDemand))
	return settled.Set("GlobalSecondaryIndexes", n.Get("GlobalSecondaryIndexes").Transform(withoutCapacity))
}

func isPositive(integer *tree.Node) bool {
	value, _ := strconv.ParseInt(integer.AsText(), 10, 64) // one that is absent is 0
	return value > 0
}
