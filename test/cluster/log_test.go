package cluster_test

import (
	"bufio"
	"os"
	"regexp"
	"strings"
	"testing"
)

const logTailLines = 30

var crashLine = regexp.MustCompile(`panic|^fatal error:|DATA RACE`)

// nodeLog is the output of all the starts of one node.
type nodeLog struct {
	t              *testing.T
	writer, reader *os.File
	tail           []string
}

func newNodeLog(t *testing.T, path string) *nodeLog {
	writer, err := os.Create(path)
	must(t, err)
	reader, err := os.Open(path)
	must(t, err)
	return &nodeLog{t: t, writer: writer, reader: reader}
}

// check reads on, and fails the test if the node has panicked, even where it recovered.
func (l *nodeLog) check() {
	lines := bufio.NewReader(l.reader)
	for {
		line, err := lines.ReadString('\n')
		if crashLine.MatchString(line) {
			l.t.Errorf("%s: %s", l.reader.Name(), line)
		}
		l.tail = append(l.tail[max(0, len(l.tail)-logTailLines):], line)
		if err != nil {
			return
		}
	}
}

func (l *nodeLog) close() {
	l.check()
	if l.t.Failed() {
		l.t.Logf("%s is kept, and ends with:\n%s", l.reader.Name(), strings.Join(l.tail, ""))
	}
	l.writer.Close()
	l.reader.Close()
}
