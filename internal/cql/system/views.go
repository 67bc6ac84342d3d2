package system

import (
	"crypto/tls"
	"net/netip"

	"github.com/anillodb/anillo/internal/schema"
)

// Client is one open CQL connection.
type Client struct {
	Address  netip.AddrPort
	Ready    bool // it has finished the handshake
	Version  int  // of the protocol
	Role     string
	Keyspace string
	Requests int64
	// Options is what its STARTUP message held.
	Options map[string]string
	// TLS is nil on a connection in the clear.
	TLS *tls.ConnectionState
}

// Size is how much of a table a node holds. The figures are estimates.
type Size struct {
	Partitions       int64
	Bytes            int64 // of data, before compression
	DiskBytes        int64
	LargestPartition int64 // in bytes
}

func viewTables() []definition {
	const mebibytes = `(keyspace_name text, table_name text, mebibytes bigint, PRIMARY KEY ((keyspace_name, table_name)))`
	return []definition{
		{`clients (address inet, port int, client_options frozen<map<text, text>>, connection_stage text, driver_name text,
			driver_version text, hostname text, keyspace_name text, protocol_version int, request_count bigint, ssl_cipher_suite text,
			ssl_enabled boolean, ssl_protocol text, username text, PRIMARY KEY (address, port))
			WITH comment = 'open CQL connections to this node'`, (*read).clients},
		{`settings (name text PRIMARY KEY, value text) WITH comment = 'how this node was started'`, (*read).settings},
		{`disk_usage ` + mebibytes + ` WITH comment = 'the size of each table''s SSTables on this node'`,
			inMebibytes(func(s Size) int64 { return s.DiskBytes })},
		{`max_partition_size ` + mebibytes + ` WITH comment = 'the largest flushed partition of each table on this node'`,
			inMebibytes(func(s Size) int64 { return s.LargestPartition })},
		{`sai_column_indexes (keyspace_name text, index_name text, analyzer text, column_name text, is_building boolean,
			is_queryable boolean, is_string boolean, table_name text, PRIMARY KEY (keyspace_name, index_name))
			WITH comment = 'the state of each storage-attached index on this node'`, (*read).attachedIndexes},
	}
}

func (r *read) clients() {
	if r.Clients == nil {
		return
	}
	for _, c := range r.Clients() {
		f := fields{
			"address": c.Address.Addr(), "port": int(c.Address.Port()), "hostname": c.Address.Addr().String(),
			"connection_stage": "established", "protocol_version": c.Version, "request_count": c.Requests,
			"client_options": c.Options, "ssl_enabled": c.TLS != nil, "username": "anonymous",
		}
		if c.Ready {
			f["connection_stage"] = "ready"
		}
		if c.TLS != nil {
			f["ssl_protocol"], f["ssl_cipher_suite"] = tls.VersionName(c.TLS.Version), tls.CipherSuiteName(c.TLS.CipherSuite)
		}
		optional := map[string]string{
			"username": c.Role, "keyspace_name": c.Keyspace,
			"driver_name": c.Options["DRIVER_NAME"], "driver_version": c.Options["DRIVER_VERSION"],
		}
		for column, text := range optional {
			if text != "" {
				f[column] = text
			}
		}
		r.add(f)
	}
}

func (r *read) settings() {
	for name, text := range r.Settings {
		r.add(fields{"name": name, "value": text})
	}
}

func (r *read) eachSize(use func(*schema.Table, Size)) {
	if r.Size == nil {
		return
	}
	for _, t := range r.state.Schema.Tables() {
		if len(r.table.PartitionKey) > 1 || r.wantsPartition(t.Keyspace) && r.wantsPrefix(t.Name) {
			use(t, r.Size(t))
		}
	}
}

func inMebibytes(measure func(Size) int64) func(*read) {
	return func(r *read) {
		r.eachSize(func(t *schema.Table, size Size) {
			r.add(fields{"keyspace_name": t.Keyspace, "table_name": t.Name, "mebibytes": (measure(size) + 1<<20 - 1) >> 20})
		})
	}
}

func (r *read) attachedIndexes() {
	for _, t := range r.state.Schema.Tables() {
		for _, x := range t.Indexes {
			if !x.StorageAttached() || r.IndexBuilt == nil {
				continue
			}
			c, built := t.ColumnByID(x.Column), r.IndexBuilt(x)
			r.add(fields{
				"keyspace_name": t.Keyspace, "table_name": t.Name, "index_name": x.Name, "column_name": c.Name,
				"is_building": !built, "is_queryable": built,
				"is_string": c.Type.Kind == schema.KindText || c.Type.Kind == schema.KindASCII,
			})
		}
	}
}
