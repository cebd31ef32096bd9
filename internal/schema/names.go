package schema

import "strings"

// These bound one full name, and all full names and aliases together, since each
// short name in a schema repeats its whole namespace.
const (
	maxName     = 1024
	maxAllNames = 4 * MaxBytes
)

// fullName completes a name. A leading dot is a way to spell the empty namespace.
func fullName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

func namespaceOf(full string) string { return full[:max(strings.LastIndexByte(full, '.'), 0)] }

func shortName(full string) string { return full[strings.LastIndexByte(full, '.')+1:] }

func validFullName(full string) bool {
	for part := range strings.SplitSeq(full, ".") {
		if !validName(part) {
			return false
		}
	}
	return len(full) <= maxName
}

func validName(name string) bool {
	for i, r := range name {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || r == '_'
		if !letter && (i == 0 || r < '0' || r > '9') {
			return false
		}
	}
	return name != ""
}
