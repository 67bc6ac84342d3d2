package cql_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/anillodb/anillo"
	"github.com/anillodb/anillo/anillotest"
	"github.com/anillodb/anillo/internal/schema"
	"github.com/anillodb/anillo/internal/tools/client"
)

func TestLongInListKeepsItsOrderOnACluster(t *testing.T) {
	t.Parallel()
	conn := dial(t, anillotest.NewCluster(t, 3, anillotest.CQL(testSchema))[0], client.Options{})
	var keys, want []string
	for k := range 50 {
		keys = append(keys, fmt.Sprint(k))
		for c := range k % 4 {
			query(t, conn, fmt.Sprintf("INSERT INTO ks.t (k, c) VALUES (%d, %d)", k, c))
			want = append(want, fmt.Sprint(k, c))
		}
	}
	text := fmt.Sprintf("SELECT k, c FROM ks.t WHERE k IN (%s)", strings.Join(keys, ", "))
	for _, pageSize := range []int{0, 1, 7, 40} {
		var got []string
		p := params()
		p.PageSize = pageSize
		for more := true; more; more = p.PagingState != nil {
			res, err := conn.Query(t.Context(), text, p)
			if err != nil {
				t.Fatal(err)
			}
			for _, r := range res.Rows {
				got = append(got, fmt.Sprint(schema.Int64(r[0]), schema.Int64(r[1])))
			}
			p.PagingState = res.PagingState
		}
		if !slices.Equal(got, want) {
			t.Errorf("pages of %d rows give %q, want %q", pageSize, got, want)
		}
	}
}

func TestDriversAreToldTheClustersName(t *testing.T) {
	t.Parallel()
	node := anillotest.New(t, anillotest.Configure(func(c *anillo.Config) { c.ClusterName = "Test Cluster" }))
	c := dial(t, anillotest.Restart(t, node), client.Options{})
	for _, statement := range []string{"SELECT cluster_name FROM system.local", "DESCRIBE CLUSTER"} {
		if got := string(query(t, c, statement).Rows[0][0]); got != "Test Cluster" {
			t.Errorf("%s: got %q", statement, got)
		}
	}
}
