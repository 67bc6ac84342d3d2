package anillo

import (
	"context"
	"encoding/binary"
	"fmt"

	json "github.com/go-json-experiment/json/v1"

	"github.com/anillodb/anillo/internal/admin"
	"github.com/anillodb/anillo/internal/coordinator"
	"github.com/anillodb/anillo/internal/cql/statement"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/cql/value"
)

// runCQL runs a script for the console, and returns its last statement's result.
func (n *Node) runCQL(ctx context.Context, role, script string, level coordinator.Consistency) (shown admin.QueryResult, err error) {
	session := n.cql.NewSession(role)
	for line, text := range syntax.Statements(script) {
		req := statement.Request{Context: ctx, Consistency: level, PageSize: admin.MaxQueryRows}
		res, err := session.Execute(text, &req)
		shown = admin.QueryResult{Warnings: append(shown.Warnings, req.Warnings...)}
		if err != nil {
			return shown, fmt.Errorf("the statement on line %d failed: %w", line, err)
		}
		for _, column := range res.Columns {
			shown.Columns = append(shown.Columns, column.Name)
		}
		shown.Rows, shown.More = formatRows(res), res.PagingState != nil
	}
	return shown, nil
}

func formatRows(res *statement.Result) [][]*string {
	rows, wire := make([][]*string, res.RowCount), res.Rows
	for i := range rows {
		rows[i] = make([]*string, len(res.Columns))
		for j, column := range res.Columns {
			size := int32(binary.BigEndian.Uint32(wire))
			if wire = wire[4:]; size >= 0 {
				rows[i][j], wire = new(value.Text(column.Type, wire[:size])), wire[size:]
			}
		}
	}
	return rows
}

func (n *Node) runPartiQL(ctx context.Context, role, text string, level coordinator.Consistency) (admin.QueryResult, error) {
	reply, err := n.dynamo.ExecuteStatement(ctx, role, text, level != coordinator.One, admin.MaxQueryRows)
	if err != nil {
		return admin.QueryResult{}, err
	}
	var page struct{ Items, NextToken json.RawMessage }
	err = json.Unmarshal(reply, &page)
	return admin.QueryResult{Items: page.Items, More: page.NextToken != nil}, err
}
