package coordinator

var RepairedBefore = repairedBefore

const (
	VerbHash    = verbHash
	StatusStale = statusStale
)
