// Package encryption tests encrypted stores and backups through the public API.
package encryption
