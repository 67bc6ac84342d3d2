// Package shop holds the Go example of docs/testing.md.
package shop

import (
	"testing"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/anillodb/anillo/anillotest"
)

func TestUsers(t *testing.T) {
	node := anillotest.New(t, anillotest.Init("../definitions/schema.cql"))
	session, err := gocql.NewCluster(node.CQLAddr()).CreateSession()
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	if rows := session.Query("SELECT name FROM shop.users").Iter().NumRows(); rows != 1 {
		t.Errorf("got %d rows", rows)
	}
}
