package admin

import (
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/anillodb/anillo/internal/schema"
)

// Endpoints is where one partition lies.
type Endpoints struct {
	Token    int64      `json:"token,string"`
	Replicas []Endpoint `json:"replicas"`
}

// Endpoint is one replica of a partition.
type Endpoint struct {
	HostID  string `json:"host_id"`
	Address string `json:"address"`
	DC      string `json:"dc"`
	Rack    string `json:"rack"`
	Up      bool   `json:"up"`
	// Pending means that the node takes writes but answers no reads, because the range is moving.
	Pending bool `json:"pending,omitempty"`
}

func (s *Server) endpoints(r *http.Request) (any, error) {
	query, state := r.URL.Query(), s.Cluster.State()
	keyspace, name := query.Get("keyspace"), query.Get("table")
	table, placement := state.Schema.Table(keyspace, name), state.Placement(keyspace)
	if table == nil || placement == nil {
		return nil, refuse(http.StatusNotFound, "there is no replicated table %s.%s", keyspace, name)
	}
	token, err := s.tokenOf(table, query["key"])
	if err != nil {
		return nil, err
	}
	found, replicas := Endpoints{Token: token, Replicas: []Endpoint{}}, placement.For(token)
	for _, id := range replicas.Write {
		n := state.Node(id)
		found.Replicas = append(found.Replicas, Endpoint{
			HostID: n.HostID.String(), Address: n.Address, DC: n.DC, Rack: n.Rack,
			Up: s.Cluster.Alive(id), Pending: !slices.Contains(replicas.Read, id),
		})
	}
	return found, nil
}

// tokenOf returns the token of the partition whose key's columns are given as text.
func (s *Server) tokenOf(table *schema.Table, texts []string) (int64, error) {
	if len(table.PartitionKey) == 0 {
		return 0, refuse(http.StatusBadRequest, "%s belongs to the DynamoDB API, and only the keys of CQL tables can be looked up", table)
	}
	if len(texts) != len(table.PartitionKey) {
		var names []string
		for _, column := range table.PartitionKey {
			names = append(names, column.Name)
		}
		return 0, refuse(http.StatusBadRequest, "give one value for each column of the partition key of %s: %s", table, strings.Join(names, ", "))
	}
	values := make([][]byte, len(texts))
	for i, column := range table.PartitionKey {
		var err error
		if values[i], err = s.Parse(column.Type, texts[i]); err != nil {
			return 0, refuse(http.StatusBadRequest, "%q is no value for column %s, of type %s", texts[i], column.Name, column.Type)
		}
		if len(values[i]) > math.MaxUint16 {
			return 0, refuse(http.StatusBadRequest, "the value for column %s is longer than any key", column.Name)
		}
	}
	return table.AppendPartitionKey(nil, values).Token(), nil
}
