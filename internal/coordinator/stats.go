package coordinator

import "sync/atomic"

// Stats counts what the coordinator has done to hide or heal faults, since it was made.
type Stats struct {
	HintsStored, HintsDelivered uint64
	// HintsDropped counts hints that could not be stored or grew too old. Repair makes up for them.
	HintsDropped     uint64
	BatchesReplayed  uint64
	SpeculativeReads uint64
	// ReadRepairs counts the partitions that reads wrote back.
	ReadRepairs uint64
	// FullPages counts the pages after which a read had to ask for another.
	FullPages uint64
	// PaxosRetries counts rounds that were lost to another proposer.
	PaxosRetries uint64
	// StreamedBytes is what repairs and moves driven by this node have written to replicas.
	StreamedBytes uint64
	// ReceivedFileBytes is how much of that has come to this node as files.
	ReceivedFileBytes uint64
	// SentWholeBytes and SentCutBytes are the files that it has sent: as they were, and made of parts of others.
	SentWholeBytes, SentCutBytes uint64
	// RepairReadBytes is what this node's replica has read to compare it with others, uncompressed.
	RepairReadBytes uint64
}

type counts struct {
	speculativeReads, readRepairs, fullPages atomic.Uint64
}

// Stats returns the counts so far.
func (c *Coordinator) Stats() Stats {
	s := Stats{
		SpeculativeReads: c.counts.speculativeReads.Load(),
		ReadRepairs:      c.counts.readRepairs.Load(),
		FullPages:        c.counts.fullPages.Load(),
	}
	c.addHandoffStats(&s)
	c.addHealerStats(&s)
	c.addProposerStats(&s)
	return s
}
