package anillo_test

import (
	"fmt"
	"log"

	gocql "github.com/apache/cassandra-gocql-driver/v2"

	"github.com/anillodb/anillo"
)

func ExampleOpen() {
	node, err := anillo.Open(anillo.Config{InMemory: true})
	if err != nil {
		log.Panic(err)
	}
	defer node.Close()

	session, err := gocql.NewCluster(node.CQLAddr()).CreateSession()
	if err != nil {
		log.Panic(err)
	}
	defer session.Close()

	var datacenter string
	if err := session.Query("SELECT data_center FROM system.local").Scan(&datacenter); err != nil {
		log.Panic(err)
	}
	fmt.Println(datacenter)
	// Output: datacenter1
}
