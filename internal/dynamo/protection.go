package dynamo

import "github.com/anillodb/anillo/internal/dynamo/fault"

// unprovided decides on a request for a protection that the node does not provide. Without
// logins the node is for development, where a production definition must load: it warns once,
// and the caller stores the setting. With them somebody may rely on it, so it is refused.
// The remedy is a clause that says what would provide it.
func (c *call) unprovided(feature, remedy string) error {
	if c.auth != nil {
		return fault.Invalid("This node does not provide %s: %s", feature, remedy)
	}
	if c.catalog.FirstUse(feature) {
		c.logger.Warn("a table asks for a protection that is stored and shown, but not provided", "protection", feature, "remedy", remedy)
	}
	return nil
}
