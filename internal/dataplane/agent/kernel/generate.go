// Package kernel holds the agent's eBPF programs, compiled, and their Go
// bindings. After changing anything in bpf/ or ../bpf/, run `go generate` here: it needs
// clang, llvm-strip and libbpf's headers.
package kernel

//go:generate go tool bpf2go -target bpfel -tags linux -output-stem programs Agent bpf/agent.c -- -mcpu=v3 -Wall -Werror -I../bpf -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu
//go:generate sh -c "LC_ALL=C; sha256sum ../bpf/* bpf/* generate.go programs_bpfel.o > programs.sha256"
