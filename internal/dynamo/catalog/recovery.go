package catalog

import "time"

// Recovery is a table's setting of point-in-time recovery.
type Recovery struct {
	Enabled time.Time `json:"enabled"`
}

// An Origin says what a table was restored from.
type Origin struct {
	Table string `json:"table"`
}
