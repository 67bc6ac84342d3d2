package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/crypto/bcrypt"
	"golang.org/x/time/rate"

	"github.com/anillodb/anillo/internal/inline"
	"github.com/anillodb/anillo/internal/wait"
)

const (
	// MaxPassword is the longest password, in bytes: bcrypt reads no further.
	MaxPassword = 72
	// hashCost is Cassandra's. An imported hash may cost up to maxHashCost, about 4 s a login.
	hashCost    = 10
	maxHashCost = 16
	// absentHash matches no known password. Checking it makes an unknown role as slow as a real one.
	absentHash = "$2a$10$0000000000000000000000000000000000000000000000000000."

	// One address may guess one role's password guessBurst times, then once every guessInterval.
	guessBurst    = 10
	guessInterval = 2 * time.Second
	// maxGuessers bounds the pairs of address and role that are remembered.
	maxGuessers = 10_000
	// maxHashing is how many logins are hashed at once. It bounds the guesses of all addresses
	// together, and the CPU that they take from queries.
	maxHashing = 1
)

// The reasons why a login fails.
var (
	ErrBadCredentials = errors.New("the user name or password is incorrect")
	ErrThrottled      = errors.New("too many failed logins: wait a few seconds and try again")
)

// HashPassword returns a salted bcrypt hash, which takes tens of milliseconds.
func HashPassword(ctx context.Context, password string) (string, error) {
	if password == "" || len(password) > MaxPassword {
		return "", fmt.Errorf("a password must be from 1 to %d bytes long", MaxPassword)
	}
	inline.Leave(ctx)
	hash, err := bcrypt.GenerateFromPassword([]byte(password), hashCost)
	return string(hash), err
}

// ValidateHash checks a hash made elsewhere, such as one copied from Cassandra's system_auth.roles.
func ValidateHash(hash string) error {
	cost, err := bcrypt.Cost([]byte(hash))
	if err != nil {
		return errors.New("it is not a bcrypt hash")
	}
	if cost > maxHashCost {
		return fmt.Errorf("its cost is %d, and the limit is %d", cost, maxHashCost)
	}
	return nil
}

// Login checks a password. A role that does not exist, or may not log in, gets [ErrBadCredentials]
// like a wrong password. An address that keeps failing for a role gets [ErrThrottled], whatever the
// password; the role can still log in from elsewhere.
func (a *Authority) Login(ctx context.Context, role, password string, from netip.Addr) error {
	if len(role) > MaxRoleName || len(password) > MaxPassword {
		return ErrBadCredentials
	}
	try := attempt{guesser: guesser{network: networkOf(from), role: role}, password: password, hash: absentHash}
	if r := a.view().Role(role); r != nil && r.Login && r.PasswordHash != "" {
		try.hash = r.PasswordHash
	}
	return a.logins.check(ctx, try)
}

// networkOf returns what one client is taken to control: an IPv4 address, or an IPv6 /64.
func networkOf(address netip.Addr) netip.Prefix {
	address = address.Unmap()
	network, _ := address.Prefix(min(address.BitLen(), 64)) // Only a length out of range fails.
	return network
}

type guesser struct {
	network netip.Prefix
	role    string
}

type attempt struct {
	guesser
	password, hash string
}

// loginGuard limits guessing, and remembers passwords that were right so that a driver's many
// connections, and each request to the admin API, do not pay for the slow hash.
type loginGuard struct {
	now     func() time.Time
	hashing wait.Semaphore
	secret  string // keys the fingerprints, and never leaves this process

	mu       sync.Mutex
	verified map[string]verified // by role
	failures map[guesser]*rate.Limiter
}

// verified is the fingerprint of a password that matched a hash.
type verified struct {
	hash        string
	fingerprint []byte
}

func newLoginGuard(now func() time.Time) *loginGuard {
	return &loginGuard{
		now:      now,
		hashing:  wait.NewSemaphore(maxHashing),
		secret:   rand.Text(),
		verified: map[string]verified{},
		failures: map[guesser]*rate.Limiter{},
	}
}

func (g *loginGuard) check(ctx context.Context, try attempt) error {
	known, err := g.recall(try)
	if known && !errors.Is(err, ErrBadCredentials) {
		return err
	}
	inline.Leave(ctx) // hashing is slow even with no queue
	if err := g.hashing.Acquire(ctx); err != nil {
		return err
	}
	defer g.hashing.Release()
	if !known {
		// Those ahead in the queue may have verified this password, or used up the guesses.
		if known, err = g.recall(try); known && !errors.Is(err, ErrBadCredentials) {
			return err
		}
	}
	// A password known to be wrong is hashed too, so that timing does not tell who has logged in.
	right := bcrypt.CompareHashAndPassword([]byte(try.hash), []byte(try.password)) == nil
	if known {
		return err
	}
	return g.record(try, right)
}

// recall answers an attempt without hashing, if it can. A failure is counted at once, so that
// guesses sent in parallel cannot outrun the limit.
func (g *loginGuard) recall(try attempt) (known bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if limiter := g.failures[try.guesser]; limiter != nil && limiter.TokensAt(g.now()) < 1 {
		return true, ErrThrottled
	}
	last := g.verified[try.role]
	if last.hash != try.hash {
		return false, nil
	}
	if !hmac.Equal(last.fingerprint, g.fingerprint(try.password)) {
		return true, g.fail(try.guesser)
	}
	return true, nil
}

func (g *loginGuard) record(try attempt, right bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !right {
		return g.fail(try.guesser)
	}
	g.verified[try.role] = verified{hash: try.hash, fingerprint: g.fingerprint(try.password)}
	return nil
}

// fail counts a wrong guess. The caller holds mu.
func (g *loginGuard) fail(who guesser) error {
	now := g.now()
	if g.failures[who] == nil {
		if len(g.failures) >= maxGuessers {
			maps.DeleteFunc(g.failures, func(_ guesser, l *rate.Limiter) bool { return l.TokensAt(now) >= guessBurst })
		}
		if len(g.failures) >= maxGuessers {
			return ErrBadCredentials
		}
		g.failures[who] = rate.NewLimiter(rate.Every(guessInterval), guessBurst)
	}
	g.failures[who].AllowN(now, 1)
	return ErrBadCredentials
}

func (g *loginGuard) fingerprint(password string) []byte {
	mac := hmac.New(sha256.New, []byte(g.secret))
	mac.Write([]byte(password))
	return mac.Sum(nil)
}
