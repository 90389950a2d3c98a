// Package bench measures hopsight from outside, as a process, and holds the
// endurance tests. docs/performance.md has the method and the figures.
package bench
