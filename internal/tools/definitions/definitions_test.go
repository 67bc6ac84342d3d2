package definitions

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/cockroachdb/datadriven"
	"github.com/rogpeppe/go-internal/txtar"
)

// TestScripts runs two commands. "files" adds its input's files to the script's folder. "read" does so too, and
// reads its arguments that are paths, with those that have a value as parameters. A name in capitals after env- is set in the environment.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, script string) {
		folder := t.TempDir()
		datadriven.RunTest(t, script, func(t *testing.T, d *datadriven.TestData) string {
			for _, file := range txtar.Parse([]byte(d.Input)).Files {
				writeFile(t, filepath.Join(folder, file.Name), file.Data)
			}
			if d.Cmd == "files" {
				return ""
			}
			var paths []string
			parameters := map[string]string{}
			for _, arg := range d.CmdArgs {
				if variable, ok := strings.CutPrefix(arg.Key, "env-"); ok {
					t.Setenv(variable, arg.Vals[0])
				} else if len(arg.Vals) > 0 {
					parameters[arg.Key] = arg.Vals[0]
				} else {
					paths = append(paths, filepath.Join(folder, arg.Key))
				}
			}
			shown := strings.ReplaceAll(show(Read(paths, parameters)), folder+string(filepath.Separator), "")
			return strings.ReplaceAll(shown, string(filepath.Separator), "/")
		})
	})
}

func writeFile(t testing.TB, path string, content []byte) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// show leaves out the quotes of strings that are letters, so that a number in quotes would stand out.
func show(set *Set, err error) string {
	if err != nil {
		return "failed: " + err.Error()
	}
	var out strings.Builder
	for _, script := range set.Scripts {
		fmt.Fprintln(&out, "script", script)
	}
	for _, t := range set.Tables {
		fmt.Fprintf(&out, "table %s at %s\n  %s\n", t.Name, t.Position, quotedWord.ReplaceAll(t.Request, []byte("$1")))
		if t.TTL != "" || t.PointInTimeRecovery || t.ContributorInsights {
			fmt.Fprintf(&out, "  ttl=%s recovery=%t insights=%t\n", t.TTL, t.PointInTimeRecovery, t.ContributorInsights)
		}
		for _, it := range t.DistinctItems() {
			fmt.Fprintf(&out, "  %s %s\n", it.Position, it.Value.AppendJSON(nil))
		}
	}
	for _, note := range set.Notes {
		fmt.Fprintf(&out, "%s %s: %s\n", map[bool]string{true: "warning", false: "note"}[note.Warning], note.Position, note.Text)
	}
	for _, err := range set.Errors {
		fmt.Fprintln(&out, "error", err)
	}
	return out.String()
}

var quotedWord = regexp.MustCompile(`"([A-Za-z][\w.-]*)"`)

const simpleTable = "Resources:\n  Notes:\n    Type: AWS::Serverless::SimpleTable\n    Properties:\n      TableName: notes\n"

func TestAFileMayBeSavedInManyWays(t *testing.T) {
	wide := []byte{0xFF, 0xFE}
	for _, unit := range utf16.Encode([]rune(simpleTable)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_, _ = zipper.Write([]byte(simpleTable))
	zipper.Close()
	for name, content := range map[string]string{
		"bom.yaml": "\ufeff" + simpleTable, "crlf.YML": strings.ReplaceAll(simpleTable, "\n", "\r\n"), "cr.yml": strings.ReplaceAll(simpleTable, "\n", "\r"),
		"utf16.yaml": string(wide), "zipped.yaml.gz": zipped.String(), "stack.template": simpleTable, "no-extension": simpleTable,
	} {
		set, err := Read([]string{writeFile(t, filepath.Join(t.TempDir(), name), []byte(content))}, nil)
		if err != nil || set.Err() != nil || len(set.Tables) != 1 || set.Tables[0].Name != "notes" || set.Tables[0].Line != 3 {
			t.Errorf("%s: got %s", name, show(set, err))
		}
	}
}

// doubling returns lines of which each uses the one before it twice.
func doubling(format string) string {
	var lines strings.Builder
	for i := 1; i <= 40; i++ {
		fmt.Fprintf(&lines, format+"\n", i, i-1)
	}
	return lines.String()
}

func TestLimits(t *testing.T) {
	named := func(name string) string { return strings.Replace(simpleTable, "notes", name, 1) }
	service := "service: s\nprovider: {name: aws}\nresources:\n  Resources:\n    T: {Type: 'AWS::Serverless::SimpleTable', Properties: {TableName: '${self:custom.v40}'}}\ncustom:\n"
	loop := "Resources:\n  Fn::ForEach::A: " + strings.Repeat("[X, [a, b, c, d], {'Fn::ForEach::B': ", 30) + "{}" + strings.Repeat("}]", 30)
	for name, c := range map[string]struct{ text, want string }{
		"deep.json":      {strings.Repeat("[", 5000), "nested more than 200 deep"},
		"deep.yaml":      {"a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "nested more than 200 deep"},
		"aliases.yaml":   {"v0: &v0 " + strings.Repeat("x", 1000) + "\n" + doubling("v%[1]d: &v%[1]d [*v%[2]d, *v%[2]d]"), "with its aliases expanded"},
		"alias.yaml":     {"a: &a [*a]", "nested more than 200 deep"},
		"ref.yaml":       {named("!Ref Notes"), "it refers to itself"},
		"condition.yaml": {named("!If [A, a, b]") + "Conditions:\n  A: !Not [!Condition B]\n  B: !Not [!Condition A]", "the condition A refers to itself"},
		"loops.yaml":     {loop, "expands to more than"},
		"string.yml":     {service + "  v0: x\n" + doubling("  v%[1]d: ${self:custom.v%[2]d}${self:custom.v%[2]d}"), "longer than 65536 bytes"},
		"cycle.yml":      {service + "  v40: ${self:custom.v0}\n  v0: a${self:custom.v40}", "refers to itself"},
		"contains.yml":   {service + "  v40: ['${self:custom}', '${self:custom}']", "TableName must be a string"},
		"large.json":     {strings.Repeat(" ", maxFileBytes+1), "larger than 32 MiB"},
		"item.json":      {`{"TableName": "big", "KeySchema": [{"AttributeName": "id"}], "data": [{"id": "a", "list": [` + strings.Repeat("0,", 1<<20) + "0]}]}", "larger than 400 KB"},
		"values.json":    {"[" + strings.Repeat("0,", 4<<20), "more than 4000000 values"},
		"stack.yaml":     {"Resources:\n  S: {Type: 'AWS::CloudFormation::Stack', Properties: {TemplateURL: stack.yaml}}", "nested more than 8 deep"},
	} {
		set, err := Read([]string{writeFile(t, filepath.Join(t.TempDir(), name), []byte(c.text))}, nil)
		if err != nil || set.Err() == nil || !strings.Contains(set.Err().Error(), c.want) {
			t.Errorf("%s: got %.300s, want %q", name, show(set, err), c.want)
		}
	}
}

// FuzzRead checks that a table's request is JSON whatever the file, and that every error names a file.
func FuzzRead(f *testing.F) {
	scripts, _ := filepath.Glob("testdata/*")
	for _, script := range scripts {
		text, _ := os.ReadFile(script)
		for _, file := range txtar.Parse(text).Files {
			content, _, _ := bytes.Cut(file.Data, []byte("----"))
			f.Add(content)
		}
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		if bytes.Contains(content, []byte("file(")) || bytes.Contains(content, []byte("sources")) {
			t.Skip("it might name any file of the machine")
		}
		path := writeFile(t, filepath.Join(t.TempDir(), "file.yaml"), content)
		set, err := Read([]string{path}, nil)
		if err != nil {
			t.Fatal(err)
		}
		for _, table := range set.Tables {
			if !table.Request.IsValid() {
				t.Errorf("the request is %s", table.Request)
			}
		}
		for _, err := range set.Errors {
			if !strings.HasPrefix(err.Error(), path) {
				t.Errorf("got %v", err)
			}
		}
	})
}
