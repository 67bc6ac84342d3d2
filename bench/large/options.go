//go:build linux

package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/anillodb/anillo/internal/cli/kit"
)

const module = "github.com/anillodb/anillo"

type options struct {
	parts  []part
	binary string
	dir    string
	keep   []string // names of datasets
	base   netip.Addr

	size, replicaSize kit.ByteSize // of the values
	memory, limit     kit.ByteSize
	noLimit           bool

	depth     int
	duration  time.Duration // of a round of cold reads
	overwrite float64       // the share of the rows
	full      float64       // the share of each volume, before the join
	joinRate  int
	tables    int
	heap      kit.ByteSize // Cassandra's
	maxWait   time.Duration
}

func parse(args []string) (*options, error) {
	o := options{size: 20e9, memory: 1 << 30, heap: 2 << 30}
	flags := flag.NewFlagSet("large", flag.ExitOnError)
	only := flags.String("only", "*", "these parts alone, with commas between; * matches any text: "+partNames())
	keep := flags.String("keep", "", "leave these data in -dir for later runs, with commas between: "+strings.Join(datasetNames(), ", "))
	flags.StringVar(&o.binary, "binary", "", "the server to measure (default: built from this tree)")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "a folder on the disk to measure")
	flags.TextVar(&o.base, "base", netip.MustParseAddr("127.0.98.1"), "the first of four loopback addresses to use, which ends in .1")
	flags.Var(&o.size, "size", "the values that a lone node holds; units are powers of 1024, and the default is 20 GB")
	flags.Var(&o.replicaSize, "replica-size", "the values that each of three nodes holds (default: a third of -size)")
	flags.Var(&o.memory, "memory", "each node's --memory")
	flags.Var(&o.limit, "limit", "each node's memory cgroup, page cache included (default: -memory and a half)")
	flags.BoolVar(&o.noLimit, "no-limit", false, "make no cgroup, so that the page cache helps")
	flags.IntVar(&o.depth, "depth", 64, "cold reads in flight, and fio's depth")
	flags.DurationVar(&o.duration, "duration", 20*time.Second, "of each round of cold reads, and of fio")
	flags.Float64Var(&o.overwrite, "overwrite", 0.35, "the share of the rows that is overwritten")
	flags.Float64Var(&o.full, "full", 0.8, "the share of each volume that is taken before the join")
	flags.IntVar(&o.joinRate, "join-rate", 2000, "requests a second during the join, of which half are writes")
	flags.IntVar(&o.tables, "tables", 1000, "the smaller number of tables; the larger is ten times that")
	flags.Var(&o.heap, "heap", "Cassandra's heap")
	flags.DurationVar(&o.maxWait, "wait", 20*time.Minute, "longest wait for a join, a command, compaction or the JVM's compiler")
	err := flags.Parse(args)
	if err != nil {
		return nil, err
	}
	o.replicaSize = cmp.Or(o.replicaSize, o.size/replicas)
	o.limit = cmp.Or(o.limit, o.memory*3/2)
	if *keep != "" {
		o.keep = strings.Split(*keep, ",")
	}
	switch {
	case flags.NArg() > 0:
		return nil, errors.New("there are no arguments: see -help")
	case o.depth <= 0 || o.depth%connections != 0:
		return nil, fmt.Errorf("-depth must be a multiple of %d, the number of connections", connections)
	case o.duration <= 0 || o.joinRate <= 0 || o.tables <= 0 || o.maxWait <= 0:
		return nil, errors.New("-duration, -join-rate, -tables and -wait must be positive")
	case min(o.overwrite, o.full) <= 0 || max(o.overwrite, o.full) > 1:
		return nil, errors.New("-overwrite and -full must be above 0 and at most 1")
	case min(o.size, o.replicaSize) < minRows*valueSize:
		return nil, fmt.Errorf("a node must hold at least %s", kit.Size(minRows*valueSize))
	case !o.base.Is4() || !o.base.IsLoopback() || o.base.As4()[3] != 1:
		return nil, fmt.Errorf("-base %s is not an IPv4 loopback address that ends in .1", o.base)
	case slices.ContainsFunc(o.keep, func(name string) bool { return !slices.Contains(datasetNames(), name) }):
		return nil, fmt.Errorf("-keep takes %s", strings.Join(datasetNames(), ", "))
	}
	o.parts, err = selectParts(*only)
	return &o, err
}

func partNames() string {
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	return strings.Join(names, ", ")
}

func selectParts(patterns string) ([]part, error) {
	chosen := map[string]bool{}
	for pattern := range strings.SplitSeq(patterns, ",") {
		found := false
		for _, p := range parts {
			matches, _ := path.Match(pattern, p.name)
			if matches {
				chosen[p.name] = true
				found = true
			}
		}
		if !found {
			return nil, fmt.Errorf("no part %q: there are %s", pattern, partNames())
		}
	}
	return slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return !chosen[p.name] }), nil
}
