package cql

import "strings"

// driverKind is what STARTUP tells of a client, as far as one needs other answers than the rest.
type driverKind uint8

const (
	otherDriver driverKind = iota
	gocqlDriver
	pythonDriver
	// unnamedDriver may be gocql from before it sent a name.
	unnamedDriver
)

func identifyDriver(startup map[string]string) driverKind {
	name, given := startup["DRIVER_NAME"]
	name = strings.ToLower(name)
	switch {
	case !given:
		return unnamedDriver
	// gocql's name is empty in a program without build information.
	case name == "" || strings.Contains(name, "gocql"):
		return gocqlDriver
	case strings.Contains(name, "python"):
		return pythonDriver
	default:
		return otherDriver
	}
}
