package avro

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/brock/brock/internal/schema"
)

type boundField struct {
	*binding
	name  string
	index []int
	whole bool // as in a member
}

// decodeIn decodes the field into its struct.
func (f *boundField) decodeIn(native any, v reflect.Value) error {
	if f == nil {
		return nil
	}
	if err := f.decode(native, v.FieldByIndex(f.index)); err != nil {
		return under("."+f.name, err)
	}
	return nil
}

func (bd binder) record(n *schema.Node, t reflect.Type) (binding, error) {
	fields, constants, err := bd.fields(n, t)
	// A whole member is decoded first, so that what the record says of an exported field has the last word.
	wholes := slices.DeleteFunc(slices.Clone(fields), func(f *boundField) bool { return f == nil || !f.whole })
	others := slices.DeleteFunc(slices.Clone(fields), func(f *boundField) bool { return f == nil || f.whole })
	present := slices.Concat(wholes, others)
	if len(wholes) > 0 {
		fields = nil
	}
	return binding{
		fields: fields,
		encode: func(s *scratch, v reflect.Value) (any, error) {
			record := s.borrow(n, len(n.Fields))
			for _, f := range present {
				native, err := s.nested(f.binding, v.FieldByIndex(f.index))
				if err != nil {
					return nil, under("."+f.name, err)
				}
				record[f.name] = native
			}
			if len(constants) > 0 {
				maps.Copy(record, constants)
			}
			return record, nil
		},
		decode: func(native any, v reflect.Value) error {
			record, _ := native.(map[string]any)
			for _, f := range present {
				if err := f.decodeIn(record[f.name], v); err != nil {
					return err
				}
			}
			return nil
		},
	}, err
}

// fields binds a record's fields to a struct's, and returns the defaults of those that the struct lacks.
func (bd binder) fields(n *schema.Node, t reflect.Type) (fields []*boundField, constants map[string]any, err error) {
	members, err := membersOf(t)
	if err != nil {
		return nil, nil, err
	}
	var names []string
	for _, f := range n.Fields {
		names = append(names, f.Name)
	}
	paired := pairMembers(names, members)
	fields, constants = make([]*boundField, len(paired)), map[string]any{}
	for i, j := range paired {
		switch f := &n.Fields[i]; {
		case j >= 0:
			fields[i] = &boundField{name: f.Name, index: members[j].index, whole: members[j].whole}
			fields[i].binding, err = bd.member(f.Type, members[j])
		case f.Default != nil:
			constants[f.Name], err = schema.DefaultOf(f)
		default:
			err = fmt.Errorf("%s has no field for it, and it has no default", t)
		}
		if err != nil {
			return nil, nil, under("."+names[i], err)
		}
	}
	return fields, constants, checkAllPaired(n, t, members, paired)
}

func (bd binder) member(n *schema.Node, m member) (*binding, error) {
	others, nullable := branchesOf(n)
	if m.whole && nullable && len(others) == 1 {
		return bd.whole(others[0], m.typ)
	}
	b, err := bd.bind(n, m.typ)
	if !m.covered {
		return b, err
	}
	return &binding{
		encode: func(s *scratch, v reflect.Value) (any, error) { return b.encode(s, v) },
		decode: func(native any, v reflect.Value) error {
			// The whole member has filled this field already, and a binding expects a zero value.
			if v.CanSet() {
				v.SetZero()
			}
			return b.decode(native, v)
		},
	}, err
}

// whole binds a whole member to the one branch beside null. It never writes null, which stands for an older version's lack of it.
func (bd binder) whole(branch *schema.Node, t reflect.Type) (*binding, error) {
	b, err := bd.branch(branch, t)
	return &binding{
		encode: func(s *scratch, v reflect.Value) (any, error) {
			// A struct's marshaler may be written with that struct's codec. The two would then call each other until the process died.
			if s.isInEndlessCall() {
				return nil, errEndlessMarshaler
			}
			native, err := b.encode(s, v)
			if errors.Is(err, errEndlessMarshaler) {
				return nil, errEndlessMarshaler
			}
			return native, err
		},
		decode: nilAsNull(b).decode,
	}, err
}

var errEndlessMarshaler = errors.New(`the marshaler and the codec call each other without end; tag the private fields avro:"-", and the codec will not need it`)

func checkAllPaired(n *schema.Node, t reflect.Type, members []member, paired []int) error {
	for j, m := range members {
		switch {
		case slices.Contains(paired, j), m.covered:
		case len(m.index) == 0:
			return fmt.Errorf(`%s has no place for the private field %s of %s; add a field %q for what its marshaler writes, or tag it avro:"-" to skip it`,
				n, privateField(t), t, marshaledField)
		default:
			return fmt.Errorf(`%s has no place for %s of %s; tag it avro:"-" to skip it`, n, m.name, t)
		}
	}
	return nil
}
