package state

import "github.com/brock/brock/internal/codec"

// DeclareTenant has a tenant be listed although it may hold nothing, or undoes that.
type DeclareTenant struct {
	Name      string
	Withdrawn bool
}

var kindDeclareTenant = declareEntry[DeclareTenant](88)

func (*DeclareTenant) kind() codec.Tag { return kindDeclareTenant }

// Fields codes e.
func (e *DeclareTenant) Fields(c *codec.Codec) {
	c.Text(1, &e.Name)
	c.Bool(2, &e.Withdrawn)
}

func (e *DeclareTenant) apply(s *State) bool {
	if e.Withdrawn {
		delete(s.Tenants, e.Name)
	} else {
		s.Tenants[e.Name] = true
	}
	return true
}

// A tenantSection holds one tenant that has been declared.
type tenantSection struct{ Name string }

var kindTenantSection = declareSection[tenantSection](10)

func (*tenantSection) kind() codec.Tag { return kindTenantSection }

func (sec *tenantSection) Fields(c *codec.Codec) { c.Text(1, &sec.Name) }

func (sec *tenantSection) apply(s *State) bool { return (&DeclareTenant{Name: sec.Name}).apply(s) }
