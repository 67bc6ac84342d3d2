package auth

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"
)

// MaxKeysPerRole bounds the access keys of one role. Two are enough to rotate them.
const MaxKeysPerRole = 16

// ErrKeyRefused is wrapped by the errors of requests about access keys that cannot be met as made.
var ErrKeyRefused = errors.New("access key")

// AccessKey lets a DynamoDB client act as a role. Signature Version 4 makes the server sign with
// the secret too, so unlike a password it is stored as it is.
type AccessKey struct {
	ID      string    `json:"id"`
	Secret  string    `json:"secret,omitzero"`
	Role    string    `json:"role"`
	Created time.Time `json:"created"`
}

// AccessKey returns the key with this id, if its role may log in.
func (a *Authority) AccessKey(id string) (AccessKey, bool) {
	key, ok := a.view().keys[id]
	return key, ok
}

// AccessKeys returns every key without its secret, by role and then by age.
func (a *Authority) AccessKeys() []AccessKey {
	var keys []AccessKey
	for _, r := range a.view().Roles() {
		for _, key := range r.Keys {
			key.Secret = ""
			keys = append(keys, key)
		}
	}
	return keys
}

// CreateAccessKey makes a key for a role.
func (a *Authority) CreateAccessKey(ctx context.Context, role string) (AccessKey, error) {
	key := AccessKey{
		// Ids and secrets are as long as those of AWS, since some tools check.
		ID:      "ANIL" + rand.Text()[:16],
		Secret:  (rand.Text() + rand.Text())[:40],
		Role:    role,
		Created: a.now().UTC().Truncate(time.Second),
	}
	return key, a.Update(ctx, func(d *Directory) error {
		r := d.Role(role)
		switch {
		case r == nil:
			return fmt.Errorf("%w: role %q does not exist", ErrKeyRefused, role)
		case !r.Login:
			return fmt.Errorf("%w: role %q may not log in; ALTER ROLE ... WITH LOGIN = true allows it", ErrKeyRefused, role)
		case len(r.Keys) >= MaxKeysPerRole:
			return fmt.Errorf("%w: role %q has %d keys, which is the limit", ErrKeyRefused, role, MaxKeysPerRole)
		}
		r.Keys = append(r.Keys, key)
		return nil
	})
}

// DeleteAccessKey revokes a key.
func (a *Authority) DeleteAccessKey(ctx context.Context, id string) error {
	return a.Update(ctx, func(d *Directory) error {
		for _, r := range d.roles {
			if i := slices.IndexFunc(r.Keys, func(k AccessKey) bool { return k.ID == id }); i >= 0 {
				r.Keys = slices.Delete(r.Keys, i, i+1)
				return nil
			}
		}
		return fmt.Errorf("%w: none has the id %q", ErrKeyRefused, id)
	})
}
