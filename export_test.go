package brock

// OpenWithHooks lets tests inject faults beneath the public API.
var OpenWithHooks = open
