// Package protocol encodes and decodes versions 3 to 5 of Cassandra's native
// protocol, for both ends of a connection. It keeps no session state.
//
// Encoders append to a buffer. Decoders return slices of their input, check
// every length against what is left of it, and so never allocate more than a
// small multiple of what the peer really sent.
package protocol

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/anillodb/anillo/internal/cql/cqlerr"
)

// Version is a version of the protocol.
type Version byte

// The supported versions.
const (
	V3 Version = 3
	V4 Version = 4
	V5 Version = 5
)

// Opcode is a kind of message.
type Opcode byte

// The messages.
const (
	OpError        Opcode = 0x00
	OpStartup      Opcode = 0x01
	OpReady        Opcode = 0x02
	OpAuthenticate Opcode = 0x03
	OpOptions      Opcode = 0x05
	OpSupported    Opcode = 0x06
	OpQuery        Opcode = 0x07
	OpResult       Opcode = 0x08
	OpPrepare      Opcode = 0x09
	OpExecute      Opcode = 0x0A
	OpRegister     Opcode = 0x0B
	OpEvent        Opcode = 0x0C
	OpBatch        Opcode = 0x0D
	OpAuthResponse Opcode = 0x0F
	OpAuthSuccess  Opcode = 0x10
)

var opcodeNames = map[Opcode]string{
	OpError: "ERROR", OpStartup: "STARTUP", OpReady: "READY", OpAuthenticate: "AUTHENTICATE",
	OpOptions: "OPTIONS", OpSupported: "SUPPORTED", OpQuery: "QUERY", OpResult: "RESULT",
	OpPrepare: "PREPARE", OpExecute: "EXECUTE", OpRegister: "REGISTER", OpEvent: "EVENT",
	OpBatch: "BATCH", OpAuthResponse: "AUTH_RESPONSE", OpAuthSuccess: "AUTH_SUCCESS",
}

func (op Opcode) String() string {
	if name, ok := opcodeNames[op]; ok {
		return name
	}
	return fmt.Sprintf("with opcode %#02x", byte(op))
}

// The flags of a frame.
const (
	FlagCompressed byte = 0x01
	FlagTracing    byte = 0x02
	FlagPayload    byte = 0x04
	FlagWarnings   byte = 0x08
)

const (
	// HeaderSize is the length of a frame's header.
	HeaderSize = 9
	// MaxBody bounds a request's body, before and after decompression.
	MaxBody = 16 << 20
	// EventStream is the stream of the messages that a server sends unasked.
	EventStream = -1

	responseBit = 0x80
)

// Header starts every frame (which version 5 calls an envelope).
type Header struct {
	Version  Version
	Response bool
	Flags    byte
	Stream   int16
	Op       Opcode
	Length   int
}

// ReadHeader reads a frame's header. If the error is a *cqlerr.Error, the
// stream cannot be read further, and the header's version and stream are the
// ones to send the error on.
func ReadHeader(r *bufio.Reader) (Header, error) {
	// Versions 1 and 2 have a shorter header, which must not be waited out.
	b, err := r.Peek(HeaderSize - 1)
	if err != nil {
		return Header{}, err
	}
	version := Version(b[0] &^ responseBit)
	if version < V3 {
		return Header{Version: max(version, 1), Stream: int16(int8(b[2]))}, unsupported(version)
	}
	if b, err = r.Peek(HeaderSize); err != nil {
		return Header{}, err
	}
	h := Header{
		Version:  min(version, V5),
		Response: b[0]&responseBit != 0,
		Flags:    b[1],
		Stream:   int16(binary.BigEndian.Uint16(b[2:])),
		Op:       Opcode(b[4]),
		Length:   int(int32(binary.BigEndian.Uint32(b[5:]))),
	}
	if version > V5 {
		return h, unsupported(version)
	}
	if h.Length < 0 {
		return h, cqlerr.Protocol("Invalid frame: its length is negative (%d)", h.Length)
	}
	_, err = r.Discard(HeaderSize)
	return h, err
}

// Drivers step down to a lower version when they see these words.
func unsupported(v Version) error {
	return cqlerr.Protocol("Invalid or unsupported protocol version (%d); supported versions are (3/v3, 4/v4, 5/v5)", v)
}

// ReadBody reads a body of n bytes into buf's storage. The buffer grows as the
// bytes arrive, so that a header alone cannot claim memory.
func ReadBody(r io.Reader, buf []byte, n int) ([]byte, error) {
	const firstStep = 64 << 10
	buf = buf[:0]
	for len(buf) < n {
		step := min(n-len(buf), max(len(buf), firstStep))
		buf = slices.Grow(buf, step)[:len(buf)+step]
		if _, err := io.ReadFull(r, buf[len(buf)-step:]); err != nil {
			return buf, err
		}
	}
	return buf, nil
}

// AppendHeader appends h. A caller that does not know the length yet appends
// the body and then calls SetLength.
func AppendHeader(dst []byte, h Header) []byte {
	first := byte(h.Version)
	if h.Response {
		first |= responseBit
	}
	dst = append(dst, first, h.Flags)
	if h.Version >= V3 {
		dst = append(dst, byte(h.Stream>>8))
	}
	return AppendInt(append(dst, byte(h.Stream), byte(h.Op)), h.Length)
}

// SetLength completes the header of the one frame that fills frame.
func SetLength(frame []byte) {
	size := HeaderSize
	if Version(frame[0]&^responseBit) < V3 {
		size--
	}
	binary.BigEndian.PutUint32(frame[size-4:], uint32(len(frame)-size))
}
