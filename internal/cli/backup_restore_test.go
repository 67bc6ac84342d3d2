package cli

import "testing"

func TestParseRename(t *testing.T) {
	for text, want := range map[string]string{
		"shop.orders":                       "shop orders",
		"shop.orders=old":                   "shop old",
		"shop.orders=audit.old":             "audit old",
		"dynamodb.my.carts=my.old":          "dynamodb my.old",
		"dynamodb.my.carts=dynamodb.my.old": "dynamodb my.old",
	} {
		if _, to, err := parseRename(text); err != nil || to.Keyspace+" "+to.Name != want {
			t.Errorf("%s: %v, %v", text, to, err)
		}
	}
}
