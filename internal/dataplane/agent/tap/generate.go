// Package tap holds the eBPF socket filter that picks the packets to mirror,
// compiled, and its Go bindings. After changing anything in bpf/ or ../bpf/, run
// `go generate` here: it needs clang, llvm-strip and libbpf's headers.
package tap

//go:generate go tool bpf2go -target bpfel -tags linux -output-stem programs Tap bpf/tap.c -- -mcpu=v3 -Wall -Werror -I../bpf -I/usr/include/x86_64-linux-gnu -I/usr/include/aarch64-linux-gnu
//go:generate sh -c "LC_ALL=C; sha256sum ../bpf/* bpf/* generate.go programs_bpfel.o > programs.sha256"
