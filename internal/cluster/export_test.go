package cluster

import "github.com/anillodb/anillo/internal/cluster/metadata"

// SpeakingOnly makes a node announce itself as a binary whose highest level is the given one.
func SpeakingOnly(level metadata.Level) func(*Config) {
	return func(cfg *Config) { cfg.maxLevel = level }
}
