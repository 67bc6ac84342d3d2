package simulation

import "github.com/anillodb/anillo/internal/cluster"

// Configure changes a node's configuration for its later starts.
func (c *Cluster) Configure(name string, edit func(*cluster.Config)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(&c.machines[name].config)
}
