package handoff

const (
	MaxNoteBytes = maxNoteBytes
	MaxInFlight  = maxInFlight
)
