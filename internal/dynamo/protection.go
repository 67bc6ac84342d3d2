package dynamo

import (
	"cmp"
	"strings"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/fault"
)

// unprovided decides on a request for a protection that the node does not provide. Without
// logins the node is for development, where a production definition must load: it warns once,
// and the caller stores the setting. With them somebody may rely on it, so it is refused.
// The remedy is a clause that says what would provide it.
func (c *call) unprovided(feature, remedy string) error {
	if !c.showsUnprovided() {
		return fault.Invalid("This node does not provide %s: %s", feature, remedy)
	}
	c.warnOnce(feature, "a table asks for a protection that is stored and shown, but not provided", "protection", feature, "remedy", remedy)
	return nil
}

// showsUnprovided is false where unprovided refuses. Such a node does not show what was stored before it had logins either.
func (c *call) showsUnprovided() bool { return c.auth == nil }

const (
	sseKMS        = "KMS"
	sseAES        = "AES256"
	kmsPrefix     = "arn:aws:kms:" + region + ":" + account + ":"
	defaultKMSKey = "alias/aws/dynamodb"
	// maxKMSKeyLength is KMS's limit on a key's id.
	maxKMSKeyLength = 2048
)

type sseSpecification struct {
	Enabled bool
	SSEType string
	Key     string `json:"KMSMasterKeyId"`
}

func (s *sseSpecification) constrain(v *constraints, field string) {
	if s != nil {
		v.oneOf(field+".sSEType", s.SSEType, sseAES, sseKMS)
		v.length(field+".kMSMasterKeyId", s.Key, len(s.Key), 0, maxKMSKeyLength)
	}
}

func (s *sseSpecification) check() error {
	switch {
	case s == nil:
	case !s.Enabled && s.SSEType != "":
		return fault.Parameter("SSEType can not be specified if Enabled is false")
	case !s.Enabled && s.Key != "":
		return fault.Parameter("KMSMasterKeyId can not be specified if Enabled is false")
	case s.SSEType == sseAES:
		return fault.Parameter("SSEType AES256 is not supported")
	case s.SSEType == "" && s.Key != "":
		return fault.Parameter("SSEType KMS is required if KMSMasterKeyId is specified")
	}
	return nil
}

// keyARN returns the ARN of the key, which may be given by that, an alias or an id.
func (s *sseSpecification) keyARN() string {
	switch key := cmp.Or(s.Key, defaultKMSKey); {
	case strings.HasPrefix(key, "arn:"):
		return key
	case strings.HasPrefix(key, "alias/"):
		return kmsPrefix + key
	default:
		return kmsPrefix + "key/" + key
	}
}

// setEncryption applies a specification that has passed its checks, if there is one.
func (c *call) setEncryption(t *catalog.Table, s *sseSpecification) error {
	switch {
	case s == nil:
	case !s.Enabled:
		t.Encryption = ""
	default:
		t.Encryption = s.keyARN()
		return c.unprovided("encryption at rest (SSESpecification)",
			"it needs --encryption-key-file, which this release does not have; keep the data folder on an encrypted disk")
	}
	return nil
}

type sseDescription struct{ Status, SSEType, KMSMasterKeyArn string }

func (c *call) describeEncryption(t *catalog.Table) *sseDescription {
	if t.Encryption == "" || !c.showsUnprovided() {
		return nil
	}
	return &sseDescription{Status: statusEnabled, SSEType: sseKMS, KMSMasterKeyArn: t.Encryption}
}
