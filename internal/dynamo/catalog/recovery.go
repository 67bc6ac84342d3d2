package catalog

import "time"

// Recovery is a table's setting of point-in-time recovery. It is replaced, never changed.
type Recovery struct {
	// Enabled is the first time to which the table may be restored.
	Enabled time.Time `json:"enabled"`
	// Days is how far back it may be restored.
	Days int `json:"days"`
}

// An Origin says what a table was restored from.
type Origin struct {
	Table string `json:"table"`
}

// CheckLevel is [Table.CheckLevel] at the cluster's present level.
func (c *Catalog) CheckLevel(t *Table) error { return t.CheckLevel(c.cluster.State()) }
