package system

import (
	"iter"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cql/property"
	"github.com/anillodb/anillo/internal/schema"
)

const columnsTable = `columns (keyspace_name text, table_name text, column_name text, clustering_order text,
	column_name_bytes blob, kind text, position int, type text, PRIMARY KEY (keyspace_name, table_name, column_name))`

func schemaTables() []definition {
	const (
		texts   = `frozen<list<text>>`
		textMap = `frozen<map<text, text>>`
		options = `additional_write_policy text, allow_auto_snapshot boolean, bloom_filter_fp_chance double, caching ` + textMap + `,
			cdc boolean, comment text, compaction ` + textMap + `, compression ` + textMap + `, crc_check_chance double,
			dclocal_read_repair_chance double, default_time_to_live int, extensions frozen<map<text, blob>>, gc_grace_seconds int,
			id uuid, incremental_backups boolean, max_index_interval int, memtable text, memtable_flush_period_in_ms int,
			min_index_interval int, read_repair text, read_repair_chance double, speculative_retry text`
	)
	return []definition{
		{`keyspaces (keyspace_name text PRIMARY KEY, durable_writes boolean, replication ` + textMap + `)`, (*read).keyspaces},
		{`tables (keyspace_name text, table_name text, flags frozen<set<text>>, ` + options + `,
			PRIMARY KEY (keyspace_name, table_name))`, (*read).tables},
		{columnsTable, (*read).columns},
		{`dropped_columns (keyspace_name text, table_name text, column_name text, dropped_time timestamp, kind text, type text,
			PRIMARY KEY (keyspace_name, table_name, column_name))`, (*read).droppedColumns},
		{`indexes (keyspace_name text, table_name text, index_name text, kind text, options ` + textMap + `,
			PRIMARY KEY (keyspace_name, table_name, index_name))`, (*read).indexes},
		{`types (keyspace_name text, type_name text, field_names ` + texts + `, field_types ` + texts + `,
			PRIMARY KEY (keyspace_name, type_name))`, (*read).types},

		// Drivers read these too, though nothing can be created that they would list.
		{`views (keyspace_name text, view_name text, base_table_id uuid, base_table_name text, include_all_columns boolean,
			where_clause text, ` + options + `, PRIMARY KEY (keyspace_name, view_name))`, nil},
		{`triggers (keyspace_name text, table_name text, trigger_name text, options ` + textMap + `,
			PRIMARY KEY (keyspace_name, table_name, trigger_name))`, nil},
		{`functions (keyspace_name text, function_name text, argument_types ` + texts + `, argument_names ` + texts + `, body text,
			called_on_null_input boolean, language text, return_type text,
			PRIMARY KEY (keyspace_name, function_name, argument_types))`, nil},
		{`aggregates (keyspace_name text, aggregate_name text, argument_types ` + texts + `, final_func text, initcond text,
			return_type text, state_func text, state_type text, PRIMARY KEY (keyspace_name, aggregate_name, argument_types))`, nil},
		{`column_masks (keyspace_name text, table_name text, column_name text, function_argument_nulls frozen<list<boolean>>,
			function_argument_types ` + texts + `, function_argument_values ` + texts + `, function_keyspace text, function_name text,
			PRIMARY KEY (keyspace_name, table_name, column_name))`, nil},
	}
}

func virtualSchemaTables() []definition {
	return []definition{
		{`keyspaces (keyspace_name text PRIMARY KEY)`, (*read).keyspaces},
		{`tables (keyspace_name text, table_name text, comment text, PRIMARY KEY (keyspace_name, table_name))`, (*read).tables},
		{columnsTable, (*read).columns},
	}
}

// describedKeyspaces returns the keyspaces that the table being read describes and the query selects.
func (r *read) describedKeyspaces() []*schema.Keyspace {
	return slices.DeleteFunc(append(r.builtIn.Keyspaces(), r.state.Schema.Keyspaces()...), func(k *schema.Keyspace) bool {
		return IsVirtual(k.Name) != IsVirtual(r.table.Keyspace) || !r.wantsPartition(k.Name)
	})
}

func (r *read) describedTables() iter.Seq[*schema.Table] {
	return func(yield func(*schema.Table) bool) {
		for _, k := range r.describedKeyspaces() {
			for name := range r.candidateNames(k) {
				t := k.Tables.Get(name)
				if t != nil && !yield(t) {
					return
				}
			}
		}
	}
}

// candidateNames yields the names of a keyspace's tables that the query may select. After each change
// drivers ask about one table, which must not cost a look at thousands.
func (r *read) candidateNames(k *schema.Keyspace) iter.Seq[string] {
	if names, ok := r.onlyPrefixes(); ok {
		return slices.Values(names)
	}
	return func(yield func(string) bool) {
		for name := range k.Tables.Keys() {
			if r.wantsPrefix(name) && !yield(name) {
				return
			}
		}
	}
}

func (r *read) keyspaces() {
	for _, k := range r.describedKeyspaces() {
		r.add(fields{"keyspace_name": k.Name, "durable_writes": !k.NotDurable, "replication": property.ShowReplication(k.Replication)})
	}
}

func (r *read) tables() {
	for t := range r.describedTables() {
		f := fields{
			"keyspace_name": t.Keyspace, "table_name": t.Name, "id": uuid.UUID(t.ID), "flags": []string{"compound"},
			"read_repair_chance": 0.0, "dclocal_read_repair_chance": 0.0,
		}
		if t.IsCounter() {
			f["flags"] = []string{"compound", "counter"}
		}
		for _, option := range property.ShowTable(&t.Options) {
			f[option.Name] = option.Value
		}
		r.add(f)
	}
}

func (r *read) columns() {
	for t := range r.describedTables() {
		for _, c := range t.Columns {
			position, order := -1, "none"
			if c.InPrimaryKey() {
				position = c.Position
			}
			if c.Descending {
				order = "desc"
			} else if c.Kind == schema.ClusteringColumn {
				order = "asc"
			}
			r.add(fields{
				"keyspace_name": t.Keyspace, "table_name": t.Name, "column_name": c.Name, "column_name_bytes": c.Name,
				"kind": c.Kind.String(), "position": position, "clustering_order": order, "type": c.Type.String(),
			})
		}
	}
}

func (r *read) droppedColumns() {
	for t := range r.describedTables() {
		for _, c := range t.Dropped {
			r.add(fields{
				"keyspace_name": t.Keyspace, "table_name": t.Name, "column_name": c.Name,
				"dropped_time": c.At / 1000, "kind": c.Kind.String(), "type": c.Type.WithoutUserTypes().String(),
			})
		}
	}
}

func (r *read) indexes() {
	for t := range r.describedTables() {
		for _, x := range t.Indexes {
			kind, options := "COMPOSITES", map[string]string{"target": property.IndexTarget(t, x)}
			if x.StorageAttached() {
				kind, options["class_name"] = "CUSTOM", x.Class
			}
			maps.Copy(options, x.Options)
			r.add(fields{"keyspace_name": t.Keyspace, "table_name": t.Name, "index_name": x.Name, "kind": kind, "options": options})
		}
	}
}

func (r *read) types() {
	for _, k := range r.describedKeyspaces() {
		for t := range k.Types.Values() {
			fieldTypes := make([]string, len(t.Elems))
			for i, field := range t.Elems {
				fieldTypes[i] = field.String()
			}
			r.add(fields{"keyspace_name": k.Name, "type_name": t.Name, "field_names": t.FieldNames, "field_types": fieldTypes})
		}
	}
}
