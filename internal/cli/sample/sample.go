// Package sample is the shop that `anillo demo` runs: its tables, its first rows,
// and a light load on both APIs.
package sample

import (
	_ "embed"
	"fmt"
	"strings"
	"time"
)

//go:embed schema.cql
var schema string

const (
	products  = 200
	customers = 500
	sensors   = 4
	history   = 72 * time.Hour // of the sensors' readings
)

var (
	colours = []string{"amber", "teal", "slate", "coral", "olive"}
	wares   = []string{"mug", "lamp", "kettle", "blanket", "satchel", "notebook", "teapot"}
)

func sku(n int) string    { return fmt.Sprintf("SKU-%03d", n) }
func sensor(n int) string { return fmt.Sprint("warehouse-", n+1) }

// Script returns the CQL that creates the keyspace demo, with rows up to now.
func Script(replicas int, now time.Time) string {
	var b strings.Builder
	fmt.Fprintf(&b, "CREATE KEYSPACE demo WITH replication = {'class': 'NetworkTopologyStrategy', 'replication_factor': %d};\n%s", replicas, schema)
	for n := range products {
		colour := colours[n%len(colours)]
		fmt.Fprintf(&b, "INSERT INTO demo.products (sku, name, cents, tags) VALUES ('%s', '%s %s', %d, {'%s'});\n",
			sku(n), colour, wares[n%len(wares)], 499+n*37%4000, colour)
	}
	for n := range sensors {
		b.WriteString("BEGIN UNLOGGED BATCH\n")
		for at := now.Add(-history); at.Before(now); at = at.Add(time.Hour) {
			fmt.Fprintf(&b, "INSERT INTO demo.readings (sensor, at, celsius) VALUES ('%s', %d, %d) USING TIMESTAMP %d\n",
				sensor(n), at.UnixMilli(), 15+n+at.Hour()/4, at.UnixMicro())
		}
		b.WriteString("APPLY BATCH;\n")
	}
	return b.String()
}
