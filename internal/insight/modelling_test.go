package insight_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/draft"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
)

// TestModellingGuide runs the guide's code blocks in order: cql, json (a DynamoDB table) and sql
// (PartiQL). A text block must be the rows that the block before it returned. The CQL must get no advice.
func TestModellingGuide(t *testing.T) {
	guide, err := os.ReadFile("../../docs/modelling.md")
	if err != nil {
		t.Fatal(err)
	}
	node, model := anillotest.New(t), draft.New()
	run := session(t, node, coordinator.One)
	var rows []string
	for _, block := range regexp.MustCompile("(?ms)^```(\\w+)\n(.*?)^```$").FindAllStringSubmatch(string(guide), -1) {
		switch language, code := block[1], block[2]; language {
		case "cql":
			rows = nil
			for line, text := range syntax.Statements(code) {
				model.Add(draft.Place{File: "modelling.md", Line: line}, text)
				res := run(text)
				for _, row := range res.Rows {
					var cells []string
					for i, v := range row {
						cells = append(cells, value.Text(res.Columns[i].Type, v))
					}
					rows = append(rows, strings.Join(cells, " | "))
				}
			}
		case "json":
			dynamo(t, node, "CreateTable", code, nil)
		case "sql":
			rows = nil
			for _, text := range syntax.Statements(code) {
				body, _ := json.Marshal(map[string]string{"Statement": strings.TrimSuffix(text, ";")})
				var reply struct {
					Items []map[string]map[string]string
				}
				dynamo(t, node, "ExecuteStatement", string(body), &reply)
				for _, it := range reply.Items {
					var cells []string
					for _, name := range slices.Sorted(maps.Keys(it)) {
						cells = append(cells, fmt.Sprint(name, " = ", it[name]["S"], it[name]["N"]))
					}
					rows = append(rows, strings.Join(cells, " | "))
				}
			}
		case "text":
			if got := strings.Join(rows, "\n") + "\n"; got != code {
				t.Errorf("the guide shows\n%sbut the rows are\n%s", code, got)
			}
		}
	}
	if report := model.Advise(); len(report.Findings)+len(report.Refused) > 0 {
		t.Errorf("the guide gets advice: %+v", report)
	}
}
