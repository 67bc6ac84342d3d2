package jobs_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/anillodb/anillo/internal/dynamo/catalog"
	"github.com/anillodb/anillo/internal/dynamo/item"
	"github.com/anillodb/anillo/internal/objects"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// importFrom takes a prefix, a table's name and more members, each with a comma after it.
	importFrom = `{'S3BucketSource':{'S3Bucket':'files','S3KeyPrefix':%q},'TableCreationParameters':{'TableName':%q,` + definition + `},%s'InputFormat':'DYNAMODB_JSON'}`
	exportTo   = `{'TableArn':'arn:aws:dynamodb:us-east-1:123456789012:table/tab','S3Bucket':'files','S3Prefix':%q%s}`
	gzipped    = `"InputCompressionType":"GZIP",`
)

// A transfer has what the tests read of an import's or export's description.
type transfer struct {
	ImportArn, ImportStatus, ExportArn, ExportStatus             string
	FailureCode, FailureMessage                                  string
	ProcessedItemCount, ImportedItemCount, ErrorCount, ItemCount int
	ExportTime                                                   float64
}

func itemLines(from, to int) string {
	var lines strings.Builder
	for k := from; k < to; k++ {
		fmt.Fprintf(&lines, `{"Item":{"k":{"N":"%d"},"n":{"N":"1"}}}`+"\n", k)
	}
	return lines.String()
}

func (s *site) startImport(node, prefix, table, more string) (arn string) {
	s.T.Helper()
	return s.must(node, "ImportTable", importFrom, prefix, table, more).ImportTableDescription.ImportArn
}

func (s *site) describeImport(node, arn string) transfer {
	s.T.Helper()
	return s.must(node, "DescribeImport", `{'ImportArn':%q}`, arn).ImportTableDescription
}

func (s *site) imported(node, prefix, table, more string) transfer {
	s.T.Helper()
	arn := s.startImport(node, prefix, table, more)
	s.awaitJobs(node)
	return s.describeImport(node, arn)
}

func (s *site) awaitExport(node string, started reply) transfer {
	s.T.Helper()
	s.awaitJobs(node)
	return s.must(node, "DescribeExport", `{'ExportArn':%q}`, started.ExportDescription.ExportArn).ExportDescription
}

// stallAt holds up the bucket's requests for the keys that end so, until release is called.
func (s *site) stallAt(suffix string) (reached func() bool, release func()) {
	var met, released atomic.Bool
	s.files.Before = func(ctx context.Context, _, key string) (err error) {
		for strings.HasSuffix(key, suffix) && !released.Load() && err == nil {
			met.Store(true)
			err = wait.Sleep(ctx, time.Second)
		}
		return err
	}
	return met.Load, func() { released.Store(true) }
}

func TestAnImportGoesOnFromItsCheckpointOnAnotherNode(t *testing.T) {
	withSite(t, three, func(s *site) {
		s.files.Set("in/1", itemLines(0, 5)+"{oops\n")
		s.files.Set("in/2", itemLines(5, items))
		reached, release := s.stallAt("in/2")
		stall := s.files.Before
		var reads atomic.Int32
		s.files.Before = func(ctx context.Context, operation, key string) error {
			if key == "in/1" {
				reads.Add(1)
				return wait.Sleep(ctx, 10*time.Second) // so that a checkpoint is due
			}
			return stall(ctx, operation, key)
		}
		arn := s.startImport("a", "in/", "copy", "")
		s.Await("the second object is asked for", reached)
		if got := s.describeImport("b", arn); got.ImportStatus != "IN_PROGRESS" || got.ImportedItemCount != 5 {
			s.T.Errorf("described %+v", got)
		}
		s.refuses("ResourceNotFoundException", "b", "Scan", `{'TableName':'copy'}`)
		s.CutPower("a")
		release()
		s.awaitJobs("b")
		got := s.describeImport("c", arn)
		if got.FailureCode != "ItemValidationError" || got.ProcessedItemCount != items+1 || got.ImportedItemCount != items || got.ErrorCount != 1 || reads.Load() != 1 {
			s.T.Errorf("after %d reads of the first object, described %+v", reads.Load(), got)
		}
		s.expectRestored("b", "copy")
	})
}

func TestAnImportGoesOnWithinAnObject(t *testing.T) {
	withSite(t, one, func(s *site) {
		// The object takes two reads, and most of its items have one key, so that few are written.
		const padded, repeats = 500, 9000
		line := fmt.Sprintf(`{"k":{"N":"0"},"n":{"N":"1"},"filler":{"S":%q}}`+"\n", strings.Repeat("x", padded))
		s.files.Set("in", "bad\n"+strings.Repeat(line, 2*repeats)+itemLines(0, items)+"worse\n")
		var reads atomic.Int32
		s.files.Before = func(ctx context.Context, operation, _ string) error {
			if operation == "Read" && reads.Add(1) == 3 {
				return wait.Sleep(ctx, time.Hour)
			}
			return wait.Sleep(ctx, 10*time.Second)
		}
		arn := s.startImport("a", "in", "copy", "")
		s.Await("there is a checkpoint", func() bool { return reads.Load() == 3 && s.describeImport("a", arn).ProcessedItemCount > 0 })
		s.restart("a")
		s.awaitJobs("a")
		if got := s.describeImport("a", arn); got.ImportedItemCount != 2*repeats+items || got.ErrorCount != 2 {
			s.T.Errorf("described %+v", got)
		}
		s.expectRestored("a", "copy")
		if count := s.must("a", "Scan", `{'TableName':'copy','FilterExpression':'attribute_exists(filler)'}`).Count; count != 0 {
			s.T.Error("an item was not replaced by the later one with its key")
		}
		if kept := s.rejected("/data/"); kept != "bad\nworse\n" {
			s.T.Errorf("kept %q", kept)
		}
	})
}

// rejected joins the objects that imports have kept in one of their folders.
func (s *site) rejected(folder string) (text string) {
	kept := s.files.Under("anillo-rejected/")
	for _, key := range slices.Sorted(maps.Keys(kept)) {
		if strings.Contains(key, folder) {
			text += kept[key]
		}
	}
	return text
}

func TestBadItemsAreNamedAndKept(t *testing.T) {
	withSite(t, one, func(s *site) {
		const keyless, badIndex = `{"Item":{"n":{"N":"1"}}}` + "\n", `{"Item":{"k":{"N":"1"},"n":{"S":"x"}}}` + "\n"
		s.files.Set("a.json", keyless+itemLines(0, items)+badIndex)
		s.files.Set("b.json", "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03")
		for _, table := range []string{"copy", "again"} { // the second passes over what the first has kept
			got := s.imported("a", "", table, "")
			if got.ImportStatus != "FAILED" || got.ErrorCount != 3 || !strings.Contains(got.FailureMessage, "a.json:1: One or more parameter values were invalid: Missing the key k") {
				s.T.Errorf("described %+v", got)
			}
			s.expectRestored("a", table)
		}
		if kept := s.rejected("/data/"); kept != keyless+badIndex+keyless+badIndex {
			s.T.Errorf("kept %q", kept)
		}
		for _, want := range []string{"a.json:22: ", "b.json: its compression is GZIP, but the InputCompressionType is NONE"} {
			if named := s.rejected("/errors/"); !strings.Contains(named, want) {
				s.T.Errorf("named %q", named)
			}
		}

		s.files.Before = func(_ context.Context, operation, _ string) error {
			if operation == "Put" {
				return &objects.Refusal{Code: "AccessDenied"}
			}
			return nil
		}
		if got := s.imported("a", "a.json", "third", ""); !strings.Contains(got.FailureMessage, "refused to keep them (AccessDenied)") {
			s.T.Errorf("described %+v", got)
		}
		s.expectRestored("a", "third")
	})
}

func TestAnImportThatCannotFinishLeavesNoTable(t *testing.T) {
	withSite(t, one, func(s *site) {
		expectEnd := func(got transfer, status, code string) {
			s.T.Helper()
			if got.ImportStatus != status || got.FailureCode != code || got.ImportedItemCount != 0 {
				s.T.Errorf("described %+v", got)
			}
			s.refuses("ResourceNotFoundException", "a", "DescribeTable", `{'TableName':'copy'}`)
		}
		expectEnd(s.imported("a", "in/", "copy", ""), "FAILED", "S3NoSuchKey")

		s.files.Set("in/1", itemLines(0, 5))
		s.files.Set("in/2", itemLines(5, 9))
		reached, release := s.stallAt("in/2")
		arn := s.startImport("a", "in/", "copy", "")
		s.Await("the second object is asked for", reached)
		if got := s.must("a", "DeleteTable", `{'TableName':'copy'}`).TableDescription; got.TableStatus != "DELETING" {
			s.T.Errorf("deleted %+v", got)
		}
		expectEnd(s.describeImport("a", arn), "CANCELLED", "")

		arn = s.startImport("a", "in/", "copy", "")
		time.Sleep(time.Minute)
		s.files.Set("in/2", itemLines(5, 8))
		release()
		s.awaitJobs("a")
		expectEnd(s.describeImport("a", arn), "FAILED", "S3PreconditionFailed")
		if report := s.door("a").backups.Report(); strings.Contains(fmt.Sprint(report), "import") {
			s.T.Errorf("a client's import shows in the health of backups: %+v", report)
		}
	})
}

func TestAnImportCannotWriteToATableThatTakesRequests(t *testing.T) {
	// The process shares EncodeTo's encoder, so it must not be made in the simulation's bubble.
	compressed := zstd.EncodeTo(nil, []byte(itemLines(0, items)))
	withSite(t, one, func(s *site) {
		s.files.Set("in", string(compressed))
		s.imported("a", "in", "copy", `"InputCompressionType":"ZSTD",`)
		late := item.Item{{Name: "k", Value: item.Value{Type: item.Number, Text: "-1"}}}
		err := s.Node("a").Do(func(ctx context.Context) error {
			return s.door("a").jobs.Store.Load(ctx, catalog.TableIn(s.Node("a").Cluster.State().Schema, catalog.Keyspace, "copy"), late)
		})
		if err == nil {
			s.T.Error("the write was taken")
		}
		s.expectRestored("a", "copy")
	})
}

// withPast lets some rounds of archiving pass, since all that sets a site up happens in one instant.
func withPast(t *testing.T, names []string, f func(*site)) {
	withRecovery(t, names, round, func(s *site) {
		time.Sleep(2*round + time.Second)
		f(s)
	})
}

func TestAnExportShowsItsTimeAndSurvivesItsNode(t *testing.T) {
	withPast(t, three, func(s *site) {
		before := s.window("a").LatestRestorableDateTime
		time.Sleep(time.Second)
		s.addItem("a")
		present := s.awaitExport("a", s.must("a", "ExportTableToPointInTime", exportTo, "present", ""))
		if present.ExportStatus != "COMPLETED" || present.ItemCount != items+1 {
			s.T.Errorf("described %+v", present)
		}
		s.refuses("InvalidExportTimeException", "a", "ExportTableToPointInTime", exportTo, "", `,"ExportTime":1`)

		// A cluster shows the last round of archiving before the time, and says so.
		reached, release := s.stallAt("manifest-summary.json")
		started := s.must("c", "ExportTableToPointInTime", exportTo, "past", fmt.Sprintf(`,"ExportTime":%.3f`, before+0.5))
		s.Await("the manifest is written", reached)
		s.CutPower("c")
		release()
		if past := s.awaitExport("b", started); past.ExportStatus != "COMPLETED" || past.ItemCount != items || past.ExportTime != before {
			s.T.Errorf("described %+v, of the time %f", past, before)
		}
		if got := s.imported("b", "past/", "copy", gzipped); got.ImportStatus != "COMPLETED" {
			s.T.Errorf("described %+v", got)
		}
		s.expectRestored("b", "copy")
	})
}

func TestAnImportChecksAnExportAgainstItsManifests(t *testing.T) {
	withPast(t, one, func(s *site) {
		s.awaitExport("a", s.must("a", "ExportTableToPointInTime", exportTo, "first", ""))
		s.addItem("a")
		time.Sleep(time.Second)
		s.awaitExport("a", s.must("a", "ExportTableToPointInTime", exportTo, "second", ""))
		var other string
		for key, data := range s.files.Under("second/") {
			if strings.HasSuffix(key, ".gz") {
				other = data
			}
		}
		for key, data := range s.files.Under("first/") {
			if !strings.HasSuffix(key, "summary.json") {
				s.files.Set("unfinished/"+key, data)
			}
			if strings.HasSuffix(key, ".gz") {
				s.files.Set("swapped/"+key, other)
			} else {
				s.files.Set("swapped/"+key, data)
				s.files.Set("partial/"+key, data)
			}
		}
		for prefix, want := range map[string]string{
			"unfinished": "manifest-summary.json: file does not exist", "partial": "000001.json.gz: file does not exist", "swapped": "its MD5 is",
		} {
			if got := s.imported("a", prefix, prefix, gzipped); got.ImportStatus != "FAILED" || !strings.Contains(got.FailureMessage, want) {
				s.T.Errorf("described %+v", got)
			}
		}
	})
}

func TestAClientTokenHoldsForEightHours(t *testing.T) {
	withPast(t, one, func(s *site) {
		s.files.Set("in", itemLines(0, 1))
		const token = `"ClientToken":"t"`
		first := s.imported("a", "in", "copy", token+",")
		if again := s.imported("a", "in", "copy", token+","); again != first {
			s.T.Errorf("described %+v, and then %+v", first, again)
		}
		s.refuses("ImportConflictException", "a", "ImportTable", importFrom, "in", "other", token+",")
		s.refuses("ResourceInUseException", "a", "ImportTable", importFrom, "in", "copy", "")
		export := s.awaitExport("a", s.must("a", "ExportTableToPointInTime", exportTo, "out", ","+token))
		s.refuses("ExportConflictException", "a", "ExportTableToPointInTime", exportTo, "other", ","+token)
		s.must("a", "DeleteTable", `{'TableName':'tab'}`)
		if again := s.must("a", "ExportTableToPointInTime", exportTo, "out", ","+token).ExportDescription; again != export {
			s.T.Errorf("described %+v, and then %+v", export, again)
		}
		s.Node("a").Skew(9 * time.Hour)
		s.imported("a", "in", "other", token+",")
		s.Node("a").Skew(91 * 24 * time.Hour)
		s.refuses("ImportNotFoundException", "a", "DescribeImport", `{'ImportArn':%q}`, first.ImportArn)
	})
}

func TestTheLatestImportsAreListedInPages(t *testing.T) {
	withSite(t, one, func(s *site) {
		const kept = 100
		var arns []string
		for range kept + 2 {
			arns = append(arns, s.imported("a", "none", "copy", "").ImportArn)
			time.Sleep(time.Second)
		}
		var listed []string
		for after := ""; ; {
			page := s.must("a", "ListImports", `{'PageSize':7%s}`, after)
			for _, summary := range page.ImportSummaryList {
				listed = append(listed, summary.ImportArn)
			}
			if page.NextToken == "" {
				break
			}
			after = fmt.Sprintf(`,"NextToken":%q`, page.NextToken)
		}
		if slices.Reverse(listed); !slices.Equal(listed, arns[2:]) {
			s.T.Errorf("listed %d: %v", len(listed), listed)
		}
		if other := s.must("a", "ListImports", `{'TableArn':'tab'}`).ImportSummaryList; len(other) != 0 {
			s.T.Errorf("listed %v", other)
		}
		s.refuses("Invalid NextToken", "a", "ListImports", `{'NextToken':'00'}`)
	})
}
