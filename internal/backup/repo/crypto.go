package repo

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	formatVersion = 1
	keyBytes      = 32
	// maxCoders bounds the cores that compress or expand at once.
	maxCoders = 4
)

// must is for calls that fail only if their constant arguments are wrong.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newAEAD(key []byte) cipher.AEAD {
	return must(cipher.NewGCMWithRandomNonce(must(aes.NewCipher(key))))
}

var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithAllLitEntropyCompression(true), // or text without repeats, such as hex ids, is stored as it is
			zstd.WithWindowSize(chunkBytes), zstd.WithEncoderConcurrency(min(maxCoders, runtime.GOMAXPROCS(0)))))
	})
	decoder = sync.OnceValue(func() *zstd.Decoder { return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(maxCoders))) })
)

func compress(data []byte) []byte {
	return encoder().EncodeAll(data, make([]byte, 0, encoder().MaxEncodedSize(len(data))))
}

// aead returns the cipher of one object. With a key to each, none nears GCM's limit on random nonces.
func (r *Repository) aead(name string) cipher.AEAD {
	return newAEAD(must(hkdf.Expand(sha256.New, r.master, name, keyBytes)))
}

func associated(version byte, offset int64) []byte {
	return binary.BigEndian.AppendUint64([]byte{version}, uint64(offset))
}

// seal appends compressed data to an object's bytes so far.
func (r *Repository) seal(object []byte, name string, compressed []byte) []byte {
	return r.aead(name).Seal(append(object, formatVersion), nil, compressed, associated(formatVersion, int64(len(object))))
}

// unseal authenticates, decrypts and expands what seal appended at an offset. It overwrites sealed.
func (r *Repository) unseal(name string, offset int64, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 {
		return nil, &Damage{Object: name}
	}
	compressed, err := r.aead(name).Open(sealed[1:1], nil, sealed[1:], associated(sealed[0], offset))
	switch {
	case err != nil:
		return nil, &Damage{Object: name}
	case sealed[0] != formatVersion:
		return nil, errVersion(name, sealed[0])
	}
	return decoder().DecodeAll(compressed, nil)
}

var errLaterFormat = errors.New("upgrade Anillo")

func errVersion(name string, version byte) error {
	return fmt.Errorf("%s has format version %d and this release reads version %d: %w", name, version, formatVersion, errLaterFormat)
}
