package jobs_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var one, three = []string{"a"}, []string{"a", "b", "c"}

func TestOtherNodesShowJobsAndTakeThemOver(t *testing.T) {
	withSite(t, three, func(s *site) {
		s.bucket.stalled.Store(true)
		arn := s.backUp("c", "first")
		if listed := s.must("b", "ListBackups", `{}`).BackupSummaries; !slices.Equal(listed, []details{{arn, "CREATING"}}) {
			s.T.Errorf("listed %v", listed)
		}
		s.refuses("BackupInUseException", "b", "CreateBackup", createBackup, "first")
		s.refuses("BackupInUseException", "b", "DeleteBackup", namedBackup, arn)
		s.refuses("BackupInUseException", "b", "RestoreTableFromBackup", restoreTo, arn, "copy")
		s.refuses("ResourceInUseException", "b", "DeleteTable", `{'TableName':'tab'}`)
		s.CutPower("c")
		s.bucket.stalled.Store(false)
		s.awaitJobs("b")
		if listed := s.must("b", "ListBackups", `{}`).BackupSummaries; !slices.Equal(listed, []details{{arn, "AVAILABLE"}}) {
			s.T.Fatalf("listed %v", listed)
		}

		s.Must(s.Start("c"))
		s.Settle()
		s.bucket.stalled.Store(true)
		s.must("a", "RestoreTableFromBackup", restoreTo, arn, "copy")
		if got := s.must("b", "DescribeTable", `{'TableName':'copy'}`).Table; got.TableStatus != "CREATING" || !got.RestoreSummary.RestoreInProgress {
			s.T.Errorf("described %+v", got)
		}
		s.refuses("ResourceNotFoundException", "b", "PutItem", `{'TableName':'copy','Item':{'k':{'N':'-1'}}}`)
		s.refuses("ResourceNotFoundException", "b", "ExecuteStatement", `{'Statement':'SELECT * FROM copy'}`)
		s.refuses("ResourceInUseException", "b", "DeleteTable", `{'TableName':'copy'}`)
		s.refuses("ResourceInUseException", "b", "UpdateTable", `{'TableName':'copy','DeletionProtectionEnabled':true}`)
		s.refuses("TableInUseException", "b", "RestoreTableFromBackup", restoreTo, arn, "copy")
		s.refuses("TableInUseException", "b", "CreateBackup", `{'TableName':'copy','BackupName':'early'}`)
		s.refuses("BackupInUseException", "b", "DeleteBackup", namedBackup, arn)
		s.CutPower("a")
		s.bucket.stalled.Store(false)
		s.awaitJobs("b")
		s.expectRestored("b", "copy")
	})
}

func TestARestartedNodeResumesItsJobs(t *testing.T) {
	withSite(t, one, func(s *site) {
		before := s.objects("data")
		s.bucket.stalled.Store(true)
		arn := s.backUp("a", "first")
		s.restart("a")
		s.bucket.stalled.Store(false)
		s.awaitJobs("a")
		if added := s.objects("data") - before; added != 2 {
			s.T.Errorf("the repository has gained %d objects, and not one pack and its index", added)
		}
		s.bucket.stalled.Store(true)
		s.must("a", "RestoreTableFromBackup", restoreTo, arn, "copy")
		s.restart("a")
		s.bucket.stalled.Store(false)
		s.awaitJobs("a")
		s.expectRestored("a", "copy")
	})
}

func TestTheTriesOfOneRequestStartOneJob(t *testing.T) {
	withSite(t, one, func(s *site) {
		// expectOne tries a request while its job is under way, and again once that is over.
		expectOne := func(operation, format string, args ...any) reply {
			s.bucket.stalled.Store(true)
			first := s.try("id", "a", operation, format, args...)
			during := s.try("id", "a", operation, format, args...)
			s.bucket.stalled.Store(false)
			s.awaitJobs("a")
			for _, again := range []reply{during, s.try("id", "a", operation, format, args...)} {
				if first.Type != "" || again.BackupDetails != first.BackupDetails || again.TableDescription != first.TableDescription {
					s.T.Fatalf("%s answered %+v, and then %+v", operation, first, again)
				}
			}
			return first
		}
		arn := expectOne("CreateBackup", createBackup, "first").BackupDetails.BackupArn
		if listed := s.must("a", "ListBackups", `{}`).BackupSummaries; len(listed) != 1 {
			s.T.Errorf("listed %v", listed)
		}
		expectOne("RestoreTableFromBackup", restoreTo, arn, "copy")
		s.expectRestored("a", "copy")
	})
}

func TestFailuresShow(t *testing.T) {
	withSite(t, one, func(s *site) {
		expectReport := func(want string) {
			s.T.Helper()
			time.Sleep(time.Second)
			if got := s.door("a").backups.Report().Failure; !strings.Contains(got, want) || want == "" && got != "" {
				s.T.Errorf("the report has %q, want %q", got, want)
			}
		}
		// A backup that began now would have writes from long after its request.
		s.bucket.stalled.Store(true)
		late := s.backUp("a", "late")
		time.Sleep(time.Minute)
		s.restart("a")
		s.bucket.stalled.Store(false)
		s.awaitJobs("a")
		s.refuses("BackupNotFoundException: Backup not found: "+late+": backup late of table tab failed: its node stopped", "a", "DescribeBackup", namedBackup, late)
		expectReport("backup late of table tab failed")
		arn := s.backUp("a", "good")
		expectReport("")

		s.bucket.stalled.Store(true)
		s.must("a", "RestoreTableFromBackup", restoreTo, arn, "copy")
		pack := "data/" + arn[strings.LastIndex(arn, "-")+1:] + "-000000"
		s.Must(s.bucket.Delete(s.T.Context(), pack))
		s.bucket.stalled.Store(false)
		s.awaitJobs("a")
		s.refuses("not found: the restore of table copy failed: "+pack+" is missing", "a", "DescribeTable", `{'TableName':'copy'}`)
		expectReport("the restore of table copy failed")

		s.Node("a").Skew(25 * time.Hour)
		s.must("a", "DeleteTable", `{'TableName':'tab'}`) // any change has the runner look
		expectReport("")
	})
}

func TestRestoresAreLimited(t *testing.T) {
	withSite(t, one, func(s *site) {
		arn := s.backUp("a", "first")
		s.bucket.stalled.Store(true)
		for i := range 50 {
			s.must("a", "RestoreTableFromBackup", restoreTo, arn, fmt.Sprint("copy", i))
		}
		s.refuses("LimitExceededException", "a", "RestoreTableFromBackup", restoreTo, arn, "more")
		s.bucket.stalled.Store(false)
		s.awaitJobs("a")
		s.expectRestored("a", "copy49")
	})
}
