//go:build !linux

package cql

import "net"

// acknowledge does nothing: only Linux can hurry a delayed acknowledgement.
func acknowledge(net.Conn) {}
