package budget

// A Claim is the part of a reservation that one buffer, or one step of a request, accounts for.
// It is for one goroutine. The zero Claim counts nothing.
type Claim struct {
	from  *Reservation
	bytes int
}

// Claim returns a claim of no bytes.
func (r *Reservation) Claim() Claim { return Claim{from: r} }

// Cover raises the claim to bytes, unless it is that large already. It fails with ErrShort.
func (c *Claim) Cover(bytes int) error {
	if bytes <= c.bytes {
		return nil
	}
	const step = 1 << 10 // so that a buffer which grows by little seldom asks
	return c.Add(max(bytes-c.bytes, step))
}

// Add raises the claim by bytes. It fails with ErrShort.
func (c *Claim) Add(bytes int) error {
	if err := c.from.Take(bytes); err != nil {
		return err
	}
	c.bytes += bytes
	return nil
}

// Bytes returns what the claim has.
func (c *Claim) Bytes() int { return c.bytes }

// Release gives back all that the claim has, which may then be used again.
func (c *Claim) Release() {
	if c.bytes > 0 {
		c.from.Give(c.bytes)
		c.bytes = 0
	}
}
