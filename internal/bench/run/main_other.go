//go:build !linux

package main

import "log"

func main() { log.Fatal("the benchmarks run on Linux only") }
