package schema

// These are the specification's rules for pairing a writer's types and fields
// with a reader's. The compatibility check and resolution share them, so that
// what the one accepts the other reads.

import "slices"

// Choose returns the type, reader itself or one of its branches, that reads a
// writer's type which is not a union. It returns nil if there is none.
//
// Among branches the closest wins, so that a union reads its own values unchanged.
func Choose(reader, writer *Node) *Node {
	candidates := reader.Branches
	if reader.Kind != Union {
		candidates = []*Node{reader}
	}
	var best *Node
	bestFit := noFit
	for _, candidate := range candidates {
		if f := fitOf(candidate, writer); f > bestFit {
			best, bestFit = candidate, f
		}
	}
	return best
}

type fit int

const (
	noFit fit = iota
	looseFit
	exactFit
)

func fitOf(reader, writer *Node) fit {
	switch {
	case !logicalTypesAgree(reader, writer):
		return noFit
	case reader.Kind != writer.Kind:
		if promotes(writer.Kind, reader.Kind) {
			return looseFit
		}
		return noFit
	case reader.Size != writer.Size:
		return noFit
	case reader.Name == writer.Name:
		return exactFit
	case shortName(reader.Name) == shortName(writer.Name) || hasAlias(reader, writer.Name):
		return looseFit
	}
	return noFit
}

func hasAlias(n *Node, name string) bool {
	_, ok := slices.BinarySearch(n.Aliases, name)
	return ok
}

func promotes(from, to Kind) bool {
	return Int <= from && from < to && to <= Double || from == String && to == Bytes || from == Bytes && to == String
}

// logicalTypesAgree is stricter than the specification, which says this only of
// decimals. Milliseconds read as microseconds would be wrong just as silently.
func logicalTypesAgree(reader, writer *Node) bool {
	return reader.Logical == "" || writer.Logical == "" ||
		reader.Logical == writer.Logical && reader.Precision == writer.Precision && reader.Scale == writer.Scale
}

// Sources returns, for each field of a reader's record, the index of the
// writer's field that fills it, by name or else by alias, or -1.
func Sources(reader, writer *Node) []int {
	written := make(map[string]int, len(writer.Fields))
	for i, f := range writer.Fields {
		written[f.Name] = i
	}
	sources := make([]int, len(reader.Fields))
	for i, f := range reader.Fields {
		sources[i] = -1
		for _, name := range append([]string{f.Name}, f.Aliases...) {
			if source, ok := written[name]; ok {
				sources[i] = source
				break
			}
		}
	}
	return sources
}
