package dynamo

import (
	"cmp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

const (
	billedByRequest   = "PAY_PER_REQUEST"
	billedByProvision = "PROVISIONED"
)

const (
	classStandard   = "STANDARD"
	classInfrequent = "STANDARD_INFREQUENT_ACCESS"
)

type streamSpecification struct {
	StreamEnabled  *bool
	StreamViewType string
}

func (s *streamSpecification) enables() bool  { return s != nil && *s.StreamEnabled }
func (s *streamSpecification) disables() bool { return s != nil && !*s.StreamEnabled }

// settings is the parameters that CreateTable and UpdateTable share.
type settings struct {
	tableRequest
	AttributeDefinitions attributeDefinitions
	BillingMode          string
	capacitySettings
	StreamSpecification       *streamSpecification
	SSESpecification          *sseSpecification
	TableClass                string
	DeletionProtectionEnabled *bool

	// These are refused.
	VectorIndexes, VectorIndexUpdates                                                   jsontext.Value
	ReplicaUpdates, MultiRegionConsistency, DisassociationProtectionEnabled             jsontext.Value
	GlobalTableSourceArn, GlobalTableSettingsReplicationMode, GlobalTableWitnessUpdates jsontext.Value
}

// refuse names a parameter that is not supported, if it asks for anything.
func refuse(name string, value jsontext.Value) error {
	if slices.Contains([]string{"", "null", "false", "[]"}, string(value)) {
		return nil
	}
	return fault.Invalid("%s is not supported by this server", name)
}

func (s *settings) constrain(v *constraints) {
	s.AttributeDefinitions.constrain(v)
	v.oneOf("billingMode", s.BillingMode, billedByProvision, billedByRequest)
	s.ProvisionedThroughput.constrain(v, "provisionedThroughput")
	s.SSESpecification.constrain(v, "sSESpecification")
	if stream := s.StreamSpecification; stream != nil {
		v.required("streamSpecification.streamEnabled", stream.StreamEnabled != nil)
		v.oneOf("streamSpecification.streamViewType", stream.StreamViewType, catalog.ViewOld, catalog.ViewKeys, catalog.ViewBoth, catalog.ViewNew)
	}
}

func (s *settings) check() error {
	err := cmp.Or(
		refuse("VectorIndexes", s.VectorIndexes),
		refuse("VectorIndexUpdates", s.VectorIndexUpdates),
		refuse("ReplicaUpdates", s.ReplicaUpdates),
		refuse("MultiRegionConsistency", s.MultiRegionConsistency),
		refuse("DisassociationProtectionEnabled", s.DisassociationProtectionEnabled),
		refuse("GlobalTableSourceArn", s.GlobalTableSourceArn),
		refuse("GlobalTableSettingsReplicationMode", s.GlobalTableSettingsReplicationMode),
		refuse("GlobalTableWitnessUpdates", s.GlobalTableWitnessUpdates),
	)
	switch {
	case err != nil:
		return err
	case !slices.Contains([]string{"", classStandard, classInfrequent}, s.TableClass):
		return fault.Invalid("Invalid table-class parameter provided. Please try again with a valid table-class value: [%s, %s].", classStandard, classInfrequent)
	case s.BillingMode == billedByRequest && s.ProvisionedThroughput != nil:
		return errOnDemandThroughput
	}
	return cmp.Or(s.SSESpecification.check(), s.AttributeDefinitions.checkDistinct())
}

var errOnDemandThroughput = fault.Parameter("Neither ReadCapacityUnits nor WriteCapacityUnits can be specified when BillingMode is PAY_PER_REQUEST")

// applySettings sets what is set in the same way on a new table and an old one.
func (c *call) applySettings(s *settings, t *catalog.Table) error {
	t.Class = cmp.Or(s.TableClass, t.Class)
	if s.DeletionProtectionEnabled != nil {
		t.Protected = *s.DeletionProtectionEnabled
	}
	if s.StreamSpecification.enables() {
		t.Stream = &catalog.Stream{Table: t.Name, Created: c.now(), Keys: t.Keys, View: s.StreamSpecification.StreamViewType}
	}
	return c.setEncryption(t, s.SSESpecification)
}
