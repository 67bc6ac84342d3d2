// Package coordinator runs a request on the replicas that hold its key.
package coordinator

// Coordinator runs requests on behalf of this node's front doors.
type Coordinator struct{}
