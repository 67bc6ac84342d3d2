package jobs_test

import (
	"fmt"
	"math"
	"testing"
	"time"
)

const round = 20 * time.Second

// withRecovery has the table's point-in-time recovery on, for a day.
func withRecovery(t *testing.T, names []string, archive time.Duration, f func(*site)) {
	(&site{archive: archive}).run(t, names, func(s *site) {
		s.must("a", "UpdateContinuousBackups",
			`{'TableName':'tab','PointInTimeRecoverySpecification':{'PointInTimeRecoveryEnabled':true,'RecoveryPeriodInDays':1}}`)
		s.Await("a time can be restored", func() bool { return s.window("a") != window{} })
		f(s)
	})
}

func (s *site) window(node string) window {
	s.T.Helper()
	return s.must(node, "DescribeContinuousBackups", `{'TableName':'tab'}`).ContinuousBackupsDescription.PointInTimeRecoveryDescription
}

func (s *site) addItem(node string) {
	s.T.Helper()
	s.must(node, "PutItem", `{'TableName':'tab','Item':{'k':{'N':'-1'}}}`)
}

// recover restores a time, and returns the time that the new table claims to be of and how many items it has.
func (s *site) recover(node, name string, at float64) (claimed float64, count int) {
	s.T.Helper()
	s.must(node, "RestoreTableToPointInTime", `{'SourceTableName':'tab','TargetTableName':%q,'RestoreDateTime':%.3f}`, name, at)
	s.awaitJobs(node)
	claimed = s.must(node, "DescribeTable", `{'TableName':%q}`, name).Table.RestoreSummary.RestoreDateTime
	return claimed, s.must(node, "Scan", `{'TableName':%q,'ConsistentRead':true}`, name).Count
}

func now() float64 { return float64(time.Now().UnixMilli()) / 1000 }

func TestARestoreHasNoWriteFromAfterItsTime(t *testing.T) {
	withRecovery(t, one, round, func(s *site) {
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(2100 * time.Millisecond)))
		second := math.Floor(now())
		s.addItem("a")
		_, err := s.door("a").backups.ArchiveNow(s.T.Context())
		s.Must(err)
		if latest := s.window("a").LatestRestorableDateTime; math.Floor(latest) != second {
			s.T.Fatalf("the archive ends at %f, and not within the second %f", latest, second)
		}
		if _, count := s.recover("a", "copy", second); count != items {
			s.T.Errorf("restored %d items", count)
		}
	})
}

func TestTheStartOfThePeriodCanBeRestoredAfterItWasShown(t *testing.T) {
	withRecovery(t, one, round, func(s *site) {
		s.Node("a").Skew(25 * time.Hour)
		time.Sleep(2 * round)
		earliest := s.window("a").EarliestRestorableDateTime
		time.Sleep(time.Minute)
		if _, count := s.recover("a", "copy", earliest); count != items {
			s.T.Errorf("restored %d items", count)
		}
		time.Sleep(10 * time.Minute)
		s.refuses("InvalidRestoreTimeException", "a", "RestoreTableToPointInTime",
			`{'SourceTableName':'tab','TargetTableName':'late','RestoreDateTime':%.3f}`, earliest)
	})
}

// A node that is cut off goes on archiving its own log, beside the node that archives the others'.
func TestRoundsOfANodeThatIsCutOffLoseNoWrites(t *testing.T) {
	withRecovery(t, three, round, func(s *site) {
		s.Node("a").Skew(3 * time.Second) // so that its marks come just after theirs
		s.Network.Partition([]string{"a"}, []string{"b", "c"})
		time.Sleep(3 * round)
		written := now()
		s.addItem("b")
		time.Sleep(round / 20)
		times := []float64{now()}
		for range 8 {
			time.Sleep(round / 4)
			times = append(times, s.window("b").LatestRestorableDateTime, now())
		}
		time.Sleep(2 * round)
		for i, at := range times {
			claimed, count := s.recover("b", fmt.Sprint("copy", i), at)
			if claimed > written && count == items || claimed < at-2*round.Seconds() {
				s.T.Errorf("a restore to %.3f gave %d items as of %.3f, and the last was written at %.3f", at, count, claimed, written)
			}
		}
	})
}

func TestNoTimeIsShownThatOnlyAMinorityHasArchived(t *testing.T) {
	withRecovery(t, three, round, func(s *site) {
		s.CutPower("b")
		s.CutPower("c")
		lost := now()
		time.Sleep(3 * round)
		if latest := s.window("a").LatestRestorableDateTime; latest == 0 || latest > lost {
			s.T.Errorf("the latest time is %.3f, and most replicas were lost at %.3f", latest, lost)
		}
	})
}
