package system

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"
)

// resolveTimeout bounds the look-up of one name.
const resolveTimeout = 2 * time.Second

// A Resolver looks up a host name.
type Resolver func(ctx context.Context, host string) ([]netip.Addr, error)

// Addresses holds the IP addresses of the nodes' names, since the protocol can give drivers no name.
// A name that ceases to resolve, as a stopped container's does, keeps its last address.
// It is safe for concurrent use.
type Addresses struct {
	resolve Resolver

	mu     sync.Mutex
	byHost map[string]resolved
}

type resolved struct {
	ip     netip.Addr
	lapsed bool // the latest look-up failed
}

// NewAddresses returns an empty set. A nil resolver stands for the system's.
func NewAddresses(resolve Resolver) *Addresses {
	if resolve == nil {
		resolve = func(ctx context.Context, host string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		}
	}
	return &Addresses{resolve: resolve, byHost: map[string]resolved{}}
}

// Numeric turns a host and port into the protocol's form, without waiting for a resolver.
// If the host has no known address, only the port is set.
func (a *Addresses) Numeric(address string) netip.AddrPort {
	if numeric, err := netip.ParseAddrPort(address); err == nil {
		return numeric
	}
	host, portText, _ := net.SplitHostPort(address)
	port, _ := strconv.ParseUint(portText, 10, 16)
	a.mu.Lock()
	defer a.mu.Unlock()
	return netip.AddrPortFrom(a.byHost[host].ip, uint16(port))
}

// Refresh looks up the names in these hosts and ports, all at once.
func (a *Addresses) Refresh(ctx context.Context, addresses ...string) {
	hosts := map[string]bool{}
	for _, address := range addresses {
		host, _, _ := net.SplitHostPort(address)
		if _, err := netip.ParseAddr(host); err != nil && host != "" {
			hosts[host] = true
		}
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	var lookUps sync.WaitGroup
	for host := range hosts {
		lookUps.Go(func() {
			found, _ := a.resolve(ctx, host) // For whatever reason it fails, the name has lapsed.
			a.record(host, found)
		})
	}
	lookUps.Wait()
}

func (a *Addresses) record(host string, found []netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(found) == 0 {
		a.byHost[host] = resolved{ip: a.byHost[host].ip, lapsed: true}
		return
	}
	// All nodes agree on the lowest.
	ip := slices.MinFunc(found, func(a, b netip.Addr) int { return a.Unmap().Compare(b.Unmap()) }).Unmap()
	if ip != a.byHost[host].ip {
		// A stopped node's address may be given to another, and drivers cannot have two nodes at one.
		maps.DeleteFunc(a.byHost, func(_ string, r resolved) bool { return r.lapsed && r.ip == ip })
	}
	a.byHost[host] = resolved{ip: ip}
}
