package repo

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/pbkdf2"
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
	keyMagic      = "ANBK"
	keyBytes      = 32
	saltBytes     = 32
	iterations    = 600_000

	keyHeaderBytes = len(keyMagic) + 1 + saltBytes
	// maxCoders bounds the cores that compress or expand at once.
	maxCoders = 4
)

// ErrWrongPassphrase means that the repository's keys are intact and the passphrase opens none.
var ErrWrongPassphrase = errors.New("wrong passphrase")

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

func errVersion(name string, version byte) error {
	return fmt.Errorf("%s has format version %d and this release reads version %d: upgrade Anillo", name, version, formatVersion)
}

func passphraseAEAD(passphrase string, header []byte) cipher.AEAD {
	return newAEAD(must(pbkdf2.Key(sha256.New, passphrase, header[len(header)-saltBytes:], iterations, keyBytes)))
}

// addKey stores the master key under a passphrase. The plain checksum at its end
// is what tells a damaged key from a wrong passphrase.
func (r *Repository) addKey(ctx context.Context, passphrase string) (base string, err error) {
	header := append(append([]byte(keyMagic), formatVersion), randomBytes(saltBytes)...)
	key := passphraseAEAD(passphrase, header).Seal(bytes.Clone(header), nil, r.master, header)
	sum := sha256.Sum256(key)
	base = newID()
	return base, r.put(ctx, keysDir+"/"+base, append(key, sum[:]...))
}

// readKey returns an intact key object without its checksum.
func (r *Repository) readKey(ctx context.Context, name string) ([]byte, error) {
	data, err := r.get(ctx, name, 0, 0)
	if err != nil {
		return nil, err
	}
	end := len(data) - sha256.Size
	switch {
	case end < keyHeaderBytes || sha256.Sum256(data[:end]) != [sha256.Size]byte(data[end:]):
		return nil, &Damage{Object: name}
	case data[len(keyMagic)] != formatVersion:
		return nil, errVersion(name, data[len(keyMagic)])
	}
	return data[:end], nil
}

// relockKeys writes the keys again as they are, if objects are being locked. A
// backup is worth nothing without them, so they must stay locked as long.
func (r *Repository) relockKeys(ctx context.Context) error {
	if r.options.Retention == 0 {
		return nil
	}
	names, err := r.names(ctx, keysDir)
	for _, base := range names {
		key, err := r.get(ctx, keysDir+"/"+base, 0, 0)
		if err == nil {
			err = r.put(ctx, keysDir+"/"+base, key)
		}
		if err != nil {
			return err
		}
	}
	return err
}

// unlock finds the key that the passphrase opens.
func (r *Repository) unlock(ctx context.Context) error {
	names, err := r.names(ctx, keysDir)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return r.explainNoKey(ctx)
	}
	failure := fmt.Errorf("%w for the repository at %s", ErrWrongPassphrase, r)
	for _, name := range names {
		key, err := r.readKey(ctx, keysDir+"/"+name)
		if damageOf(err) != nil {
			failure = fmt.Errorf("%w; no backup can be read until that file is put back from a mirror", err)
			continue
		} else if err != nil {
			return err
		}
		header := key[:keyHeaderBytes]
		if r.master, err = passphraseAEAD(r.options.Passphrase, header).Open(nil, nil, key[keyHeaderBytes:], header); err == nil {
			return nil
		}
	}
	return failure
}

func (r *Repository) explainNoKey(ctx context.Context) error {
	backups, err := r.names(ctx, backupsDir)
	switch {
	case err != nil:
		return err
	case len(backups) > 0:
		return fmt.Errorf("the repository at %s has backups but no key: put its %s folder back from a mirror", r, keysDir)
	}
	return fmt.Errorf("%w at %s", ErrNoRepository, r)
}

// found mints the master key. Of two processes that do so at once, at most one goes on.
func (r *Repository) found(ctx context.Context) error {
	r.master = randomBytes(keyBytes)
	own, err := r.addKey(ctx, r.options.Passphrase)
	if err != nil {
		return err
	}
	names, err := r.names(ctx, keysDir)
	if err == nil && len(names) > 1 {
		err = errors.Join(fmt.Errorf("another process is creating the repository at %s; try again", r), r.bucket.Delete(ctx, keysDir+"/"+own))
	}
	return err
}

// ChangePassphrase makes a new passphrase the only one. The data keeps its master key.
func (r *Repository) ChangePassphrase(ctx context.Context, passphrase string) error {
	if passphrase == "" {
		return errors.New("the new passphrase is empty")
	}
	old, err := r.names(ctx, keysDir)
	if err != nil {
		return err
	}
	if _, err := r.addKey(ctx, passphrase); err != nil {
		return err
	}
	return r.deleteAll(ctx, keysDir, old)
}

func (r *Repository) deleteAll(ctx context.Context, dir string, bases []string) error {
	for _, base := range bases {
		if err := r.bucket.Delete(ctx, dir+"/"+base); err != nil {
			return fmt.Errorf("delete %s/%s from %s: %w", dir, base, r, err)
		}
	}
	return nil
}
