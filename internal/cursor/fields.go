package cursor

import "github.com/brock/brock/internal/codec"

// Fields codes p.
func (p *Pos) Fields(c *codec.Codec) {
	codec.Int(c, 1, &p.Lane)
	c.Uint(2, &p.Seq)
}

// Fields codes a.
func (a *Attempts) Fields(c *codec.Codec) {
	codec.Int(c, 1, &a.Count)
	c.Time(2, &a.RetryAt)
	codec.Int(c, 3, &a.Delay)
	c.Bool(4, &a.Snoozed)
	codec.Int(c, 5, &a.Age)
	codec.Int(c, 6, &a.BatchLimit)
}

// Fields codes r.
func (r *Retry) Fields(c *codec.Codec) {
	codec.Int(c, 1, &r.MaxAttempts)
	codec.Int(c, 2, &r.Backoff)
	codec.Int(c, 3, &r.MaxBackoff)
	c.Float(4, &r.Jitter)
	codec.Int(c, 5, &r.MaxElapsed)
}

// Fields codes r.
func (r *Rate) Fields(c *codec.Codec) {
	codec.Int(c, 1, &r.N)
	codec.Int(c, 2, &r.Per)
}
