package admin

import (
	"net/http"
	"slices"
	"time"

	"github.com/anillodb/anillo/internal/coordinator/handoff"
	"github.com/anillodb/anillo/internal/measure"
)

const metricsPath = "/metrics"

// Traffic counts the requests that a node has coordinated since it started.
type Traffic struct {
	Time time.Time `json:"time"`
	// Bounds are the longest latencies, in seconds, of all buckets but the last.
	Bounds []float64                   `json:"bounds"`
	APIs   map[string][]measure.Counts `json:"apis"`
}

func (s *Server) traffic(*http.Request) (any, error) {
	t := Traffic{Time: time.Now(), Bounds: measure.Bounds(), APIs: map[string][]measure.Counts{}}
	for api, m := range s.Meters {
		t.APIs[api] = m.Counts()
	}
	return t, nil
}

func (s *Server) metrics() http.Handler {
	if s.Exporter == nil {
		return s.answer(func(*http.Request) (any, error) {
			return nil, refuse(http.StatusNotFound, "an embedded node has no /metrics; /api/traffic has its request counts")
		})
	}
	return s.Exporter(func(yield func(measure.Sample) bool) {
		var all samples
		s.sampleRequests(&all)
		s.sampleMemory(&all)
		s.sampleCluster(&all)
		s.sampleQueues(&all)
		s.sampleStorage(&all)
		s.sampleBackups(&all)
		slices.Values(all)(yield)
	})
}

type (
	samples []measure.Sample
	labels  = map[string]string
)

func (all *samples) add(name string, of labels, value float64, help string) {
	*all = append(*all, measure.Sample{Name: name, Help: help, Labels: of, Value: value})
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

func (s *Server) sampleRequests(all *samples) {
	for api, m := range s.Meters {
		for _, c := range m.Counts() {
			of := labels{"api": api, "kind": c.Kind}
			*all = append(*all, measure.Sample{
				Name: "request_duration_seconds", Help: "Latency of the requests that this node coordinated.",
				Labels: of, Value: c.Seconds, Buckets: c.Buckets,
			})
			all.add("request_errors_total", of, float64(c.Errors), "Requests answered with an error.")
			all.add("slow_requests_total", of, float64(c.Slow), "Requests that took longer than --slow-query.")
		}
	}
}

func (s *Server) sampleMemory(all *samples) {
	for _, p := range s.Coordinator.Budget().Stats() {
		of := labels{"pool": p.Pool}
		all.add("request_memory_limit_bytes", of, float64(p.Limit), "The part of --memory that is set aside for requests.")
		all.add("request_memory_used_bytes", of, float64(p.Used), "What requests hold of it.")
		all.add("request_memory_waiting", of, float64(p.Waiting), "Requests that are waiting for memory.")
		all.add("request_memory_waits_total", of, float64(p.Waits), "Times that a request has waited for memory.")
		all.add("request_memory_wait_seconds_total", of, p.Waited.Seconds(), "Time spent in those waits.")
		all.add("request_memory_refusals_total", of, float64(p.Refusals), "Requests refused because others held the memory.")
		all.add("request_memory_too_large_total", of, float64(p.TooLarge), "Requests refused because they need more than one may hold.")
	}
}

func (s *Server) sampleCluster(all *samples) {
	state, down := s.Cluster.State(), 0.0
	for _, n := range state.Nodes {
		down += oneIf(!s.Cluster.Alive(n.ID))
	}
	own := s.Cluster.OwnReport()
	all.add("build_info", labels{"version": own.Version}, 1, "Always 1. The label is this node's version.")
	all.add("feature_level", nil, float64(state.Level()), "The cluster's feature level.")
	all.add("max_feature_level", nil, float64(own.MaxLevel), "The highest feature level that this node speaks.")
	all.add("unhealthy", nil, oneIf(own.Health != ""), "1 while this node's disk, data or clock is at fault.")
	all.add("clock_skew_seconds", nil, own.ClockSkew, "How far this node's wall clock is ahead of the cluster's time.")
	all.add("peers_relayed", nil, float64(len(own.Relayed)), "Peers that this node reaches only through a third.")
	all.add("replica_gaps", nil, float64(own.Gaps), "Token ranges lost to disk damage, and not yet copied from other replicas.")
	all.add("nodes", nil, float64(len(state.Nodes)), "Members of the cluster.")
	all.add("nodes_down", nil, down, "Members that this node cannot reach.")
	all.add("metadata_epoch", nil, float64(state.Epoch), "Changes of schema and topology that this node has applied.")
	all.add("ring_moving", nil, oneIf(!state.Steady()), "1 while a move is under way or waiting.")

	c := s.Coordinator.Stats()
	all.add("hints_stored_total", nil, float64(c.HintsStored), "Writes kept for a replica that missed them.")
	all.add("hints_delivered_total", nil, float64(c.HintsDelivered), "Hints that reached their replica.")
	all.add("hints_dropped_total", nil, float64(c.HintsDropped), "Hints that could not be stored or grew too old.")
	all.add("batches_replayed_total", nil, float64(c.BatchesReplayed), "Logged batches finished from the batch log.")
	all.add("speculative_reads_total", nil, float64(c.SpeculativeReads), "Reads also sent to a spare replica.")
	all.add("read_repairs_total", nil, float64(c.ReadRepairs), "Partitions that reads wrote back.")
	all.add("paxos_retries_total", nil, float64(c.PaxosRetries), "Paxos rounds lost to another proposer.")
	all.add("streamed_bytes_total", nil, float64(c.StreamedBytes), "Bytes sent by repairs and moves that this node drove.")
	all.add("repair_read_bytes_total", nil, float64(c.RepairReadBytes), "Bytes that this node has read to compare them with other replicas, uncompressed.")
	all.add("move_received_bytes_total", nil, float64(c.ReceivedFileBytes), "Bytes of SSTables that this node has taken in from others.")
	const sent = "Bytes of SSTables sent to other nodes: whole, or cut from the files and memtables here."
	all.add("move_sent_bytes_total", labels{"files": "whole"}, float64(c.SentWholeBytes), sent)
	all.add("move_sent_bytes_total", labels{"files": "cut"}, float64(c.SentCutBytes), sent)
}

func (s *Server) sampleQueues(all *samples) {
	stats := s.Coordinator.Handoff().Stats()
	for name, b := range map[string]handoff.Backlog{"hints": stats.Hints, "batches": stats.Batches, "outbox": stats.Outbox} {
		of := labels{"queue": name}
		all.add("handoff_depth", of, float64(b.Depth), "Entries on this node that wait to be delivered.")
		all.add("handoff_lag_seconds", of, b.Age.Seconds(), "Age of the oldest of them. The outbox's is how far DynamoDB streams and global indexes are behind.")
	}
}

func (s *Server) sampleStorage(all *samples) {
	usage := s.Store.Usage()
	all.add("memtable_bytes", nil, float64(usage.MemtableBytes), "Memory that memtables hold.")
	all.add("disk_full", nil, oneIf(usage.DiskFull), "1 while writes are refused for lack of space.")
	for _, table := range s.Cluster.State().Schema.Tables() {
		stats, err := s.Store.Stats(table.Storage)
		if err != nil {
			continue // dropped or truncated meanwhile
		}
		t, of := summarize(&stats), labels{"keyspace": table.Keyspace, "table": table.Name}
		all.add("table_sstables", of, float64(t.SSTables), "Live SSTables.")
		all.add("table_damaged_sstables", of, float64(len(t.Damaged)), "SSTables found to be damaged.")
		all.add("table_disk_bytes", of, float64(t.Bytes), "Size of the live SSTables.")
		all.add("table_compaction_backlog", of, t.Backlog, "How far compaction is behind, from 0 to 1. Above 0, writers are slowed.")
		all.add("table_flushed_bytes_total", of, float64(t.FlushedBytes), "Bytes written by flushes.")
		all.add("table_compacted_bytes_total", of, float64(t.CompactedBytes), "Bytes written by compactions.")
		all.add("table_reads_total", of, float64(t.Reads), "Reads of one partition on this replica.")
		all.add("table_scans_total", of, float64(t.Scans), "Reads of a range of partitions on this replica.")
		all.add("table_bloom_false_positives_total", of, float64(t.FalsePositives), "SSTables read for a partition that they lacked.")
	}
}

func (s *Server) sampleBackups(all *samples) {
	all.add("backup_read_bytes_total", nil, float64(s.Backups.BytesRead()), "Bytes of SSTables that this node has read for backups.")
	report := s.Backups.Report()
	if report.Repository == "" {
		return
	}
	all.add("backups_broken", nil, float64(len(report.Backups)-len(report.Backups.Whole())), "Backups that cannot be restored.")
	all.add("backup_failing", nil, oneIf(report.Failure != ""), "1 if the repository has a fault, or the last try at a backup, a drill or archiving failed.")
	if age := report.BackupAgeSeconds; age != nil {
		all.add("backup_age_seconds", nil, *age, "Age of the last good backup.")
	}
	if age := report.DrillAgeSeconds; age != nil {
		all.add("backup_drill_age_seconds", nil, *age, "Age of the last good restore drill.")
	}
	if lag := report.ArchiveLagSeconds; lag != nil {
		all.add("backup_archive_lag_seconds", nil, *lag, "Age of the end of the archived commit log, on the node that archives.")
	}
}
