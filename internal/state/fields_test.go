package state

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/brock/brock/internal/codec"
	"github.com/brock/brock/internal/cursor"
	"github.com/brock/brock/internal/format"
)

// notStored lists the fields that a type's own Fields leaves out on purpose.
var notStored = []string{
	"SubscriptionConfig.NonDurable",
	// These are in sections of their own.
	"topicSection.Subscriptions", "topicSection.Timetable", "topicSection.Senders",
	// These follow from the rest.
	"topicSection.Durable", "topicSection.Deleted", "Subscription.Topic", "Ledger.Topic", "Ledger.Owner", "Ledger.Lane", "Ledger.Scheduled", "Layer.Hints",
}

// fill gives each exported field within v a value that is not zero, and differs from the others.
func fill(v reflect.Value, next *int64) {
	*next++
	switch special := v.Addr().Interface().(type) {
	case *time.Time:
		*special = time.Unix(*next, 1).UTC()
		return
	case *cursor.Failures:
		special.Set(cursor.Pos{Lane: 1, Seq: uint64(*next)}, cursor.Attempts{Count: 2, RetryAt: time.Unix(*next, 1).UTC()})
		return
	case *cursor.Ranges:
		*special = cursor.Through(uint64(*next))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			field := v.Type().Field(i)
			if field.IsExported() && !slices.Contains(notStored, v.Type().Name()+"."+field.Name) {
				fill(v.Field(i), next)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem(), next)
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		}
		for i := range v.Len() {
			fill(v.Index(i), next)
		}
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key, next)
		fill(value, next)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.String:
		v.SetString(fmt.Sprint(*next))
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(*next).Convert(v.Type()))
	}
}

// This fails for a field that was added to a type, and not to its Fields.
func TestEveryFieldOfEveryKindIsStored(t *testing.T) {
	for _, table := range []kinds{entryKinds, sectionKinds} {
		for _, blank := range table {
			want, got := blank(), blank()
			fill(reflect.ValueOf(want).Elem(), new(int64))
			check(t, codec.Decode(codec.Append(nil, want.Fields), got.Fields))
			if topic, ok := got.(*topicSection); ok {
				topic.schemas.Store(nil)
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("%T: %+v came back as %+v", want, want, got)
			}
		}
	}
}

var kindsByName = map[string]kinds{"entry": entryKinds, "section": sectionKinds}

// encodeEveryField gives a line for each kind, with its number and the encoding of a value that has no zero field.
func encodeEveryField() (lines []byte) {
	for _, name := range slices.Sorted(maps.Keys(kindsByName)) {
		for _, number := range slices.Sorted(maps.Keys(kindsByName[name])) {
			full := kindsByName[name][number]()
			fill(reflect.ValueOf(full).Elem(), new(int64))
			lines = fmt.Appendf(lines, "%s %d %x\n", name, number, codec.Append(nil, full.Fields))
		}
	}
	return lines
}

// A field that has lost or changed its tag would be skipped as a later version's, so it would be missing from the second encoding.
func TestNoStoredFieldIsSkipped(t *testing.T) {
	for line := range bytes.Lines(stored(t, format.Current, "fields")) {
		var name string
		var number codec.Tag
		var want []byte
		_, err := fmt.Sscanf(string(line), "%s %d %x", &name, &number, &want)
		check(t, err)
		blank := kindsByName[name][number]
		if blank == nil {
			t.Fatalf("%s %d is no longer known", name, number)
		}
		decoded := blank()
		check(t, codec.Decode(want, decoded.Fields))
		if got := codec.Append(nil, decoded.Fields); !bytes.Equal(got, want) {
			t.Errorf("%T: %x came back as %x", decoded, want, got)
		}
	}
}
