package differential

// knownCause returns why two answers are expected to differ, or nothing if they are not. Every
// cause is listed in docs/compatibility.md.
func knownCause(_ *table, _ statement, ours, theirs answer) string {
	switch {
	case *cassandra == "" || ours.code == "ServerError":
		return ""
	case theirs.code == "ServerError" || theirs.code == "ReadFailure" || theirs.code == "WriteFailure":
		return "Cassandra fails with an internal error"
	}
	return ""
}
