package coordinator

var (
	RepairedBefore  = repairedBefore
	QueueKey        = queueKey
	QueueClustering = queueClustering
)

const (
	VerbHash    = verbHash
	StatusStale = statusStale
)
