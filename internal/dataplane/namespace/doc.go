// Package namespace builds small networks out of Linux network namespaces
// and veth pairs, for the lab and for tests. It needs root, and changes
// nothing in the namespace that the process started in.
package namespace
