package load

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
)

// ServeFloor answers the yardstick's own CQL requests from arithmetic, with no
// parser, storage or log, so it costs the socket calls and little else.
func ServeFloor(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go answer(conn)
	}
}

// ServeHTTPFloor reads each request and gives the one reply that satisfies the yardstick's writes.
func ServeHTTPFloor(addr string) error {
	return http.ListenAndServe(addr, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, `{"TableStatus":"ACTIVE"}`)
	}))
}

func answer(conn net.Conn) {
	defer conn.Close()
	r, w := bufio.NewReaderSize(conn, 1<<16), bufio.NewWriterSize(conn, 1<<16)
	var f frame
	var body []byte
	for f.read(r) == nil {
		opcode := byte(opResult)
		switch body = body[:0]; f.opcode {
		case opStartup:
			opcode = opReady
		case opPrepare:
			body = appendShortString(append(body, 0, 0, 0, 4), kindOf(f.body))
		case opExecute:
			idEnd := 2 + be.Uint16(f.body)
			values := f.body[idEnd+5:]
			row := int(be.Uint64(values[4:])) * RowsPerPartition
			if len(values) > 12 {
				row += int(be.Uint64(values[16:]))
			}
			body = appendExpected(body, request{kind: string(f.body[2:idEnd]), row: row})
		default:
			body = append(body, 0, 0, 0, 1)
		}
		writeFrame(w, 0x84, f.stream, opcode, body)
		if r.Buffered() == 0 && w.Flush() != nil {
			return
		}
	}
}

func kindOf(prepare []byte) string {
	for kind, text := range cqlStatements {
		head, tail, _ := bytes.Cut([]byte(text), []byte("%s"))
		if bytes.Contains(prepare, head) && bytes.HasSuffix(prepare, tail) {
			return kind
		}
	}
	return ""
}
