package draft

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
	"github.com/anillodb/anillo/internal/cql/property"
	"github.com/anillodb/anillo/internal/cql/syntax"
	"github.com/anillodb/anillo/internal/schema"
)

// What other servers and older versions take, and Anillo does not. It is known by name,
// since whatever is not on these lists may be a typo.

var (
	foreignOptions = strings.Fields(`read_repair_chance dclocal_read_repair_chance index_interval populate_io_cache_on_flush replicate_on_write
		nodesync graph_engine tablets tombstone_gc paxos_grace_seconds per_partition_rate_limit in_memory transactions transactional_mode`)
	foreignClasses = strings.Fields(`DateTieredCompactionStrategy IncrementalCompactionStrategy InMemoryCompactionStrategy MemoryOnlyStrategy
		TieredCompactionStrategy EverywhereStrategy OldNetworkTopologyStrategy SingleRegionStrategy`)
	foreignSubOptions = strings.Fields(`sstable_compression chunk_length_kb crc_check_chance cold_reads_to_omit`)

	foreignSyntax = regexp.MustCompile(`(?i)^(\w+ SEARCH INDEX|\w+ SERVICE[ _]LEVEL|(UN)?RESTRICT|PRUNE|COMMENT ON|SECURITY LABEL|BEGIN TRANSACTION)\b` +
		`|\b(VERTEX LABEL|EDGE LABEL|BYPASS CACHE|USING TIMEOUT)\b|^CREATE INDEX [^(]*\( ?\(`)
	foreignReason = regexp.MustCompile(`(?i)SASI indexes|custom indexer class '[\w.]*\.|LIKE restriction|solr_query|Altering column types is no longer`)
)

// A foreignError refuses a statement that has a foreign option.
type foreignError struct{ error }

// isForeign reports whether a refused statement is sound where it comes from.
func isForeign(text string, err error) bool {
	if errors.As(err, new(foreignError)) {
		return true
	}
	if e, ok := errors.AsType[*syntax.Error](err); ok {
		return e.Invalid || foreignSyntax.MatchString(syntax.OneLine(text))
	}
	if e, ok := errors.AsType[*cqlerr.Error](err); ok && e.Code == cqlerr.CodeAlreadyExists {
		return e.Name == "" // Files that are run one at a time may each create the keyspace.
	}
	// A script may begin by clearing away what an earlier run has left.
	return syntax.FirstWord(text) == "DROP" && absent.MatchString(err.Error()) || foreignReason.MatchString(err.Error())
}

func isForeignOption(p syntax.Property) bool {
	class := p.Map["class"]
	thirdParty := strings.Contains(class, ".") && !strings.HasPrefix(class, "org.apache.cassandra.")
	if thirdParty || slices.Contains(foreignOptions, p.Name) || slices.Contains(foreignClasses, class[strings.LastIndex(class, ".")+1:]) {
		return true
	}
	if p.Name == "caching" && p.Map == nil || p.Name == "cdc" && p.Map != nil {
		return true
	}
	for name := range p.Map {
		if slices.Contains(foreignSubOptions, name) {
			return true
		}
	}
	return false
}

// acceptedOptions reports the options of a table that the server refuses, and returns the rest, so that the table is still judged.
func (d *Draft) acceptedOptions(at Place, table syntax.Name, options []syntax.Property) (accepted []syntax.Property) {
	for _, p := range options {
		_, err := property.AlterTable(schema.DefaultOptions(), []syntax.Property{p}, new(property.Notes))
		if err == nil || strings.HasSuffix(p.Name, "_index_interval") { // Those two are checked together.
			accepted = append(accepted, p)
			continue
		}
		d.refused.report(at, err, !isForeignOption(p))
		if p.Name == "compaction" {
			d.unknownCompaction[d.qualified(table)] = true
		}
	}
	return accepted
}

// standIn returns the nearest thing to a refused definition that the server may take, or nil.
// With it, the tables of a keyspace and the queries of an index are judged as they would run.
func standIn(stmt syntax.Statement) syntax.Statement {
	switch s := stmt.(type) {
	case *syntax.CreateKeyspace:
		replication := syntax.Property{Name: "replication", Map: map[string]string{"class": "NetworkTopologyStrategy", "replication_factor": "3"}}
		return &syntax.CreateKeyspace{Keyspace: s.Keyspace, IfNotExists: true, Properties: []syntax.Property{replication}}
	case *syntax.CreateIndex:
		return &syntax.CreateIndex{Name: s.Name, Table: s.Table, Targets: s.Targets}
	}
	return nil
}
