package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// A walker goes through a JSON document one member or item at a time, so that it never holds more than one.
// As in package json, null does for an empty object or array.
type walker struct{ *json.Decoder }

// errShape ends the sentence about a value that is not the object or the array which it should be.
var errShape = errors.New("should begin")

// object calls member with each name, in lower case. member must read the value.
func (w walker) object(member func(name string) error) error {
	return w.container('{', func() error {
		token, err := w.Token()
		if err != nil {
			return err
		}
		name, _ := token.(string) // the decoder refuses anything else in this place
		return member(strings.ToLower(name))
	})
}

// array calls item for each one, which it must read.
func (w walker) array(item func() error) error { return w.container('[', item) }

func (w walker) container(opening json.Delim, each func() error) error {
	token, err := w.Token()
	if err != nil || token == nil {
		return err
	}
	if token != opening {
		return fmt.Errorf("found %.40q where %q %w", fmt.Sprint(token), opening, errShape)
	}
	for w.More() {
		if err := each(); err != nil {
			return err
		}
	}
	_, err = w.Token() // the decoder matches the closing bracket with the opening one
	return err
}
