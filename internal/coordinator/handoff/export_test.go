package handoff

const (
	MaxNoteBytes     = maxNoteBytes
	MaxResendBytes   = maxResendBytes
	MaxInFlightBytes = maxInFlightBytes
	MaxInFlight      = maxInFlight
)
