// Package scrub tests that what has been deleted can be removed from every file of a store.
package scrub
