package schema

import "strings"

// Quote returns a name as CQL must spell it: bare if that reads back the same.
func Quote(name string) string {
	bare := name != "" && name[0] >= 'a' && name[0] <= 'z' &&
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_") == ""
	if bare {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}
