package avro

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/brock/brock/internal/schema"
)

// A binding converts between one Go type and one Avro type, whose values are in
// the form of schema.Schema.Decode. decode is given a settable zero value, and a
// validated native one whose bytes it must copy.
type binding struct {
	encode func(*scratch, reflect.Value) (any, error)
	decode func(any, reflect.Value) error
	// fields is set for a record bound to a struct. It is in the record's order, and nil where the struct has no place.
	fields []*boundField
}

// nativeTypes are the Go types that goavro takes as they are.
var nativeTypes = map[schema.Kind]reflect.Type{
	schema.Int: reflect.TypeFor[int32](), schema.Long: reflect.TypeFor[int64](),
	schema.Float: reflect.TypeFor[float32](), schema.Double: reflect.TypeFor[float64](),
	schema.Bytes: reflect.TypeFor[[]byte](), schema.String: reflect.TypeFor[string](),
}

type bindKey struct {
	node *schema.Node
	typ  reflect.Type
}

// A binder holds the bindings that it has begun, so that a recursive type finds its own.
type binder map[bindKey]*binding

func (bd binder) bind(n *schema.Node, t reflect.Type) (_ *binding, err error) {
	b := bd[bindKey{n, t}]
	if b == nil {
		b = new(binding)
		bd[bindKey{n, t}] = b
		*b, err = bd.build(n, t)
		if n.Logical == "" && nativeTypes[n.Kind] == t {
			b.encode = func(s *scratch, v reflect.Value) (any, error) {
				if n.Kind == schema.String {
					s.text(v.String())
				}
				return v.Interface(), nil
			}
		}
	}
	return b, err
}

func (bd binder) build(n *schema.Node, t reflect.Type) (binding, error) {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer && t.Elem().Kind() == reflect.Pointer:
	case kind == reflect.Pointer:
		return bd.pointer(n, t)
	case n.Kind == schema.Union:
		return bd.union(n, t)
	case n.Kind == schema.Record && isPlainStruct(t):
		return bd.record(n, t)
	case n.Kind == schema.Array && isList(t):
		return bd.array(n, t)
	case n.Kind == schema.Map && kind == reflect.Map && t.Key().Kind() == reflect.String:
		return bd.dictionary(n, t)
	case n.Kind == schema.Enum:
		return bindEnum(n, t)
	case n.Logical == "decimal":
		return bindDecimal(n, t)
	default:
		return bindScalar(n, t)
	}
	return binding{}, misfit(n, t)
}

func misfit(n *schema.Node, t reflect.Type) error {
	return fmt.Errorf("the Go type %s does not fit %s", t, n)
}

type boundField struct {
	*binding
	name  string
	index []int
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
	present := slices.DeleteFunc(slices.Clone(fields), func(f *boundField) bool { return f == nil })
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
			fields[i] = &boundField{name: f.Name, index: members[j].index}
			fields[i].binding, err = bd.bind(f.Type, members[j].typ)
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

func checkAllPaired(n *schema.Node, t reflect.Type, members []member, paired []int) error {
	for j, m := range members {
		if !slices.Contains(paired, j) {
			return fmt.Errorf(`%s has no place for %s of %s; tag it avro:"-" to skip it`, n, m.name, t)
		}
	}
	return nil
}

func isList(t reflect.Type) bool { return t.Kind() == reflect.Slice || t.Kind() == reflect.Array }

func (bd binder) array(n *schema.Node, t reflect.Type) (binding, error) {
	elem, err := bd.bind(n.Elem, t.Elem())
	return binding{
		encode: func(s *scratch, v reflect.Value) (_ any, err error) {
			items := make([]any, v.Len())
			for i := range items {
				if items[i], err = s.nested(elem, v.Index(i)); err != nil {
					return nil, under("[]", err)
				}
			}
			return items, nil
		},
		decode: func(native any, v reflect.Value) error {
			items, _ := native.([]any)
			if t.Kind() == reflect.Slice {
				// Unlike MakeSlice, Grow allocates once. It would leave an empty slice nil.
				v.Grow(max(len(items), 1))
				v.SetLen(len(items))
			} else if len(items) != v.Len() {
				return fmt.Errorf("%d items do not fit %s", len(items), t)
			}
			for i, item := range items {
				if err := elem.decode(item, v.Index(i)); err != nil {
					return under("[]", err)
				}
			}
			return nil
		},
	}, under("[]", err)
}

func (bd binder) dictionary(n *schema.Node, t reflect.Type) (binding, error) {
	elem, err := bd.bind(n.Elem, t.Elem())
	return binding{
		encode: func(s *scratch, v reflect.Value) (_ any, err error) {
			entries := s.borrow(nil, v.Len())
			key, item := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			for entry := v.MapRange(); entry.Next(); {
				key.SetIterKey(entry)
				item.SetIterValue(entry)
				if entries[s.text(key.String())], err = s.nested(elem, item); err != nil {
					return nil, under("{}", err)
				}
			}
			return entries, nil
		},
		decode: func(native any, v reflect.Value) error {
			entries, _ := native.(map[string]any)
			v.Set(reflect.MakeMapWithSize(t, len(entries)))
			key, item := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			for name, entry := range entries {
				key.SetString(name)
				item.SetZero()
				if err := elem.decode(entry, item); err != nil {
					return under("{}", err)
				}
				v.SetMapIndex(key, item)
			}
			return nil
		},
	}, under("{}", err)
}
