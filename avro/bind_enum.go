package avro

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/brock/brock/internal/schema"
)

// enumOf returns what a type's AvroSymbols and AvroDefault say, or nil if it is not an enum.
func enumOf(t reflect.Type) (symbols []string, fallback string) {
	if t.Kind() != reflect.String && !isInteger(t) {
		return nil, ""
	}
	zero := reflect.New(t).Interface()
	if enum, ok := zero.(interface{ AvroSymbols() []string }); ok {
		symbols = append([]string{}, enum.AvroSymbols()...)
	}
	if enum, ok := zero.(interface{ AvroDefault() string }); ok {
		fallback = enum.AvroDefault()
	}
	return symbols, fallback
}

func bindEnum(n *schema.Node, t reflect.Type) (binding, error) {
	own, _ := enumOf(t)
	if own == nil && t.Kind() != reflect.String {
		return binding{}, fmt.Errorf("%s needs a string type, or an integer type with an AvroSymbols method, not %s", n, t)
	}
	// An integer counts in the Go type's symbols, which need not be in the schema's order.
	numbers, natives := map[string]int64{}, map[string]any{}
	for _, symbol := range n.Symbols {
		i := slices.Index(own, symbol)
		if own != nil && i < 0 {
			return binding{}, fmt.Errorf("%s lacks the symbol %s of %s", t, symbol, n)
		}
		numbers[symbol], natives[symbol] = int64(i), symbol
	}
	return binding{
		encode: func(_ *scratch, v reflect.Value) (any, error) {
			symbol, err := symbolIn(v, own)
			native, ok := natives[symbol]
			if err == nil && !ok {
				err = fmt.Errorf("%s has no symbol %.100q", n, symbol)
			}
			return native, err
		},
		decode: func(native any, v reflect.Value) error {
			symbol, _ := native.(string)
			if v.Kind() != reflect.String {
				return setInteger(v, numbers[symbol])
			}
			v.SetString(symbol)
			return nil
		},
	}, nil
}

func symbolIn(v reflect.Value, symbols []string) (string, error) {
	if v.Kind() == reflect.String {
		return v.String(), nil
	}
	i, _ := integerIn(v)
	if i < 0 || i >= int64(len(symbols)) {
		return "", fmt.Errorf("%s has no symbol number %d", v.Type(), i)
	}
	return symbols[i], nil
}
