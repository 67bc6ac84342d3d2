package system

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/anillodb/anillo/internal/cluster/metadata"
	"github.com/anillodb/anillo/internal/schema"
)

func nodeTables() []definition {
	const member = `data_center text, rack text, host_id uuid, release_version text, schema_version uuid, tokens frozen<set<text>>`
	const estimate = `range_start text, range_end text, mean_partition_size bigint, partitions_count bigint`
	return []definition{
		{`local (key text PRIMARY KEY, bootstrapped text, broadcast_address inet, broadcast_port int, cluster_name text,
			cql_version text, gossip_generation int, listen_address inet, listen_port int, native_protocol_version text,
			partitioner text, rpc_address inet, rpc_port int, truncated_at frozen<map<uuid, blob>>, ` + member + `)`, (*read).local},
		{`peers (peer inet PRIMARY KEY, preferred_ip inet, rpc_address inet, ` + member + `)`, (*read).peers},
		{`peers_v2 (peer inet, peer_port int, native_address inet, native_port int, preferred_ip inet, preferred_port int,
			` + member + `, PRIMARY KEY (peer, peer_port))`, (*read).peers},
		{`size_estimates (keyspace_name text, table_name text, ` + estimate + `,
			PRIMARY KEY (keyspace_name, table_name, range_start, range_end))`, (*read).estimates},
		{`table_estimates (keyspace_name text, table_name text, range_type text, ` + estimate + `,
			PRIMARY KEY (keyspace_name, table_name, range_type, range_start, range_end))`, (*read).estimates},
		{`"IndexInfo" (table_name text, index_name text, value blob, PRIMARY KEY (table_name, index_name))`, (*read).builtIndexes},
		{`built_views (keyspace_name text, view_name text, status_replicated boolean, PRIMARY KEY (keyspace_name, view_name))`, nil},
	}
}

// member returns the columns that describe any node. Every node is shown with this node's schema
// version: a statement that changes the schema has already waited for the live ones, and drivers
// must not wait for the dead.
func (r *read) member(n *metadata.Node) fields {
	tokens := make([]string, len(n.Tokens))
	for i, token := range n.Tokens {
		tokens[i] = strconv.FormatInt(token, 10)
	}
	return fields{
		"data_center": n.DC, "rack": n.Rack, "host_id": n.HostID, "tokens": tokens, "release_version": ReleaseVersion,
		"schema_version": uuid.NewMD5(r.state.ClusterID, binary.BigEndian.AppendUint64(nil, r.state.Schema.Version)),
	}
}

func (r *read) local() {
	n := r.state.Node(r.Cluster.Self())
	if n == nil {
		return
	}
	// A node that listens on every address, or whose own name is unknown to it, is where it was reached.
	own := func(address string) netip.AddrPort {
		resolved := r.Addresses.Numeric(address)
		if !resolved.IsValid() || resolved.Addr().IsUnspecified() {
			return netip.AddrPortFrom(r.req.Address.Addr(), resolved.Port())
		}
		return resolved
	}
	peer, native := own(n.Address), own(n.CQLAddress)
	f := r.member(n)
	f["key"], f["bootstrapped"] = "local", "COMPLETED"
	f["cluster_name"], f["cql_version"], f["native_protocol_version"] = r.state.Name(), CQLVersion, "5"
	f["partitioner"] = "org.apache.cassandra.dht.Murmur3Partitioner"
	f["broadcast_address"], f["broadcast_port"] = peer.Addr(), int(peer.Port())
	f["listen_address"], f["listen_port"] = peer.Addr(), int(peer.Port())
	f["rpc_address"], f["rpc_port"] = native.Addr(), int(native.Port())
	r.add(f)
}

// peers fills both versions of the table. A node whose name has never resolved is left out: a driver
// could not reach it either.
func (r *read) peers() {
	for _, n := range r.state.Nodes {
		if n.ID == r.Cluster.Self() || !n.InRing() {
			continue
		}
		peer, native := r.Addresses.Numeric(n.Address), r.Addresses.Numeric(n.CQLAddress)
		if !peer.IsValid() || !native.IsValid() {
			continue
		}
		f := r.member(n)
		f["peer"], f["peer_port"] = peer.Addr(), int(peer.Port())
		f["rpc_address"], f["native_address"], f["native_port"] = native.Addr(), native.Addr(), int(native.Port())
		r.add(f)
	}
}

// estimates spreads what this node holds of each table evenly over its ranges, and reports the
// ranges that it is the first replica of. Spark and the like size their splits by these.
func (r *read) estimates() {
	self := r.Cluster.Self()
	r.eachSize(func(t *schema.Table, size Size) {
		placement := r.state.Placement(t.Keyspace)
		if placement == nil {
			return
		}
		held := placement.Ownership()[self]
		for _, replicas := range placement.Ranges() {
			if slices.Index(replicas.Read, self) != 0 {
				continue
			}
			f := fields{
				"keyspace_name": t.Keyspace, "table_name": t.Name, "range_type": "primary",
				"range_start":         strconv.FormatInt(replicas.Range.Start, 10),
				"range_end":           strconv.FormatInt(replicas.Range.End, 10),
				"partitions_count":    int64(float64(size.Partitions)*replicas.Range.Share()/held + 0.5),
				"mean_partition_size": size.Bytes / max(1, size.Partitions),
			}
			r.add(f)
		}
	})
}

// builtIndexes keeps a quirk of Cassandra's: the column table_name holds the keyspace.
func (r *read) builtIndexes() {
	for _, t := range r.state.Schema.Tables() {
		for _, x := range t.Indexes {
			if r.IndexBuilt != nil && r.IndexBuilt(x) {
				r.add(fields{"table_name": t.Keyspace, "index_name": x.Name})
			}
		}
	}
}
