package repo

import (
	"bytes"
	"cmp"
	"context"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha256"
	"errors"
	"fmt"
)

const (
	keyMagic   = "ANBK"
	saltBytes  = 32
	iterations = 600_000

	keyHeaderBytes = len(keyMagic) + 1 + saltBytes
	// maxProofs is how many backups are tried to tell whether a deleted key is theirs.
	maxProofs = 16
)

// ErrWrongPassphrase means that the repository's keys are intact and the passphrase opens none.
var ErrWrongPassphrase = errors.New("wrong passphrase")

// A keyObject is the object from which a repository was unlocked.
type keyObject struct {
	name string
	data []byte
	// overwritten is set if only an earlier version had it.
	overwritten bool
}

func (k keyObject) matches(data []byte) error {
	if !bytes.Equal(data, k.data) {
		return &Damage{Object: k.name}
	}
	return nil
}

func passphraseAEAD(passphrase string, header []byte) cipher.AEAD {
	return newAEAD(must(pbkdf2.Key(sha256.New, passphrase, header[len(header)-saltBytes:], iterations, keyBytes)))
}

// addKey stores the master key under a passphrase. The plain checksum at its end
// is what tells a damaged key from a wrong passphrase.
func (r *Repository) addKey(ctx context.Context, passphrase string) error {
	header := append(append([]byte(keyMagic), formatVersion), randomBytes(saltBytes)...)
	sealed := passphraseAEAD(passphrase, header).Seal(bytes.Clone(header), nil, r.master, header)
	sum := sha256.Sum256(sealed)
	key := keyObject{name: keysDir + "/" + newID(), data: append(sealed, sum[:]...)}
	if err := r.put(ctx, key.name, key.data); err != nil {
		return err
	}
	r.key = key
	return nil
}

// decryptKey returns the master key in a key object.
func decryptKey(name string, data []byte, passphrase string) ([]byte, error) {
	end := len(data) - sha256.Size
	switch {
	case end < keyHeaderBytes || sha256.Sum256(data[:end]) != [sha256.Size]byte(data[end:]):
		return nil, &Damage{Object: name}
	case data[len(keyMagic)] != formatVersion:
		return nil, errVersion(name, data[len(keyMagic)])
	}
	header := data[:keyHeaderBytes]
	master, err := passphraseAEAD(passphrase, header).Open(nil, nil, data[keyHeaderBytes:end], header)
	if err != nil {
		return nil, ErrWrongPassphrase
	}
	return master, nil
}

// openKey unlocks the repository with one key object, in any of its versions.
func (r *Repository) openKey(ctx context.Context, name string) error {
	view, seen := r.tracking()
	var refused []byte
	var refusal error
	err := view.fetch(ctx, name, 0, 0, func(data []byte) error {
		if refused != nil && bytes.Equal(data, refused) { // as each renewal of its lock has written it
			return &Damage{Object: name}
		}
		master, err := decryptKey(name, data, r.options.Passphrase)
		// Anyone can write a key of a later format, or for another passphrase, over a good one.
		if err != nil && damageOf(err) == nil {
			refused, refusal = data, cmp.Or(refusal, err)
			return &Damage{Object: name}
		}
		if err == nil {
			r.master, r.key = master, keyObject{name: name, data: data}
		}
		return err
	})
	if damageOf(err) != nil && refusal != nil {
		return refusal
	}
	r.key.overwritten = len(seen.sorted()) > 0
	return err
}

// unlock finds the key that the passphrase opens. Of several it prefers one that opens a backup: an attempt
// to create the repository that lost a race, or timed out, may have left a master key of its own.
func (r *Repository) unlock(ctx context.Context) error {
	names, err := r.names(ctx, keysDir)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return r.unlockWiped(ctx)
	}
	failure := fmt.Errorf("%w for the repository at %s", ErrWrongPassphrase, r)
	var unproven *Repository
	for _, base := range names {
		switch err := r.openKey(ctx, keysDir+"/"+base); {
		case errors.Is(err, ErrWrongPassphrase):
		case errors.Is(err, errLaterFormat):
			failure = err
		case damageOf(err) != nil:
			failure = fmt.Errorf("%w; no backup can be read until that file is put back from a mirror", err)
		case err != nil || len(names) == 1 && !r.options.Deleted:
			return err
		default:
			if fits, err := r.keyFits(ctx); fits || err != nil {
				return err
			}
			unproven = cmp.Or(unproven, new(*r))
		}
	}
	if unproven == nil || r.options.Deleted {
		return failure
	}
	*r = *unproven // it may be the backups that are damaged
	return nil
}

// keyFits reports whether the master key opens a backup.
func (r *Repository) keyFits(ctx context.Context) (bool, error) {
	ids, err := r.names(ctx, backupsDir)
	for _, id := range ids[:min(len(ids), maxProofs)] {
		if _, err := r.read(ctx, summaryName(id), 0, 0); damageOf(err) == nil {
			return err == nil, err
		}
	}
	return len(ids) == 0, err
}

// unlockWiped looks among the deleted objects. A repository never deletes its last key itself.
func (r *Repository) unlockWiped(ctx context.Context) error {
	keys, err := r.earlier(ctx, keysDir+"/")
	if err != nil {
		return err
	}
	view := r
	if len(keys) > 0 {
		view = r.withDeleted()
	}
	backups, err := view.names(ctx, backupsDir)
	switch {
	case err != nil:
		return err
	case len(backups) == 0:
		return fmt.Errorf("%w at %s", ErrNoRepository, r)
	case len(keys) == 0 || r.options.Deleted:
		return fmt.Errorf("the repository at %s has backups but no key: put its %s folder back from a mirror", r, keysDir)
	}
	r.options.Deleted = true
	return r.unlock(ctx)
}

// checkKey checks that the key is still in the repository, and not only in this process.
func (r *Repository) checkKey(ctx context.Context) error {
	err := r.fetch(ctx, r.key.name, 0, 0, r.key.matches)
	if damageOf(err) != nil {
		return fmt.Errorf("the repository at %s has lost its key since it was opened: %w", r, err)
	}
	return err
}

// CheckWritable checks that what is written now could be restored later: the
// key is in the repository, as its current version. If not, the error has a *[Damage].
func (r *Repository) CheckWritable(ctx context.Context) error {
	view, seen := r.tracking()
	if err := view.checkKey(ctx); err != nil || len(seen.sorted()) == 0 {
		return err
	}
	return fmt.Errorf("nothing is written to %s, whose key is overwritten or deleted (%w); %s", r, &Damage{Object: r.key.name}, OverwriteAdvice)
}

// relockKey writes the key again as it is, if objects are being locked. A
// backup is worth nothing without it, so it must stay locked as long.
func (r *Repository) relockKey(ctx context.Context) error {
	if r.options.Retention == 0 {
		return nil
	}
	return r.put(ctx, r.key.name, r.key.data)
}

// found mints the master key. Of two processes that do so at once, at most one goes on.
func (r *Repository) found(ctx context.Context) error {
	r.master = randomBytes(keyBytes)
	if err := r.addKey(ctx, r.options.Passphrase); err != nil {
		return err
	}
	names, err := r.names(ctx, keysDir)
	if err == nil && len(names) > 1 {
		err = errors.Join(fmt.Errorf("another process is creating the repository at %s; try again", r), r.bucket.Delete(ctx, r.key.name))
	}
	return err
}

// ChangePassphrase makes a new passphrase the only one. The data keeps its master key.
func (r *Repository) ChangePassphrase(ctx context.Context, passphrase string) error {
	if passphrase == "" {
		return errors.New("the new passphrase is empty")
	}
	if err := r.CheckWritable(ctx); err != nil {
		return err
	}
	old, err := r.names(ctx, keysDir)
	if err != nil {
		return err
	}
	// The new key is locked for as long as the old one, if the store tells of a lock.
	locking := *r
	if until, err := r.confirmLocks(ctx, r.key.name); err == nil {
		locking.options.Retention = until.Sub(r.now())
	}
	if err := locking.addKey(ctx, passphrase); err != nil {
		return err
	}
	r.key = locking.key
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
