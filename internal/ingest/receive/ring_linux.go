package receive

import (
	"errors"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"
)

// A ring record's header is its length with these two flags, and four more bytes.
const (
	ringHeader    = 8
	ringBusy      = 1 << 31
	ringDiscarded = 1 << 30
)

// ring reads a BPF ring buffer in place, a run of records at a time. The
// library's reader locks, copies and tells the kernel for each one.
type ring struct {
	// mine is the page with the reader's position. theirs is the page with the
	// writer's and then the data, mapped twice so that no record wraps.
	mine, theirs []byte
	data         []byte
	mask, next   uintptr
}

func mapRing(m *ebpf.Map) (*ring, error) {
	page, size := os.Getpagesize(), int(m.MaxEntries())
	mine, err := unix.Mmap(m.FD(), 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	theirs, err := unix.Mmap(m.FD(), int64(page), page+2*size, unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(err, unix.Munmap(mine))
	}
	return &ring{mine: mine, theirs: theirs, data: theirs[page:], mask: uintptr(size - 1)}, nil
}

// read appends waiting records until the slice is full. They are valid until release.
func (r *ring) read(records [][]byte) [][]byte {
	end := atomic.LoadUintptr((*uintptr)(unsafe.Pointer(&r.theirs[0])))
	for r.next != end && len(records) < cap(records) {
		at := r.data[r.next&r.mask:]
		header := atomic.LoadUint32((*uint32)(unsafe.Pointer(&at[0])))
		if header&ringBusy != 0 {
			break
		}
		length := uintptr(header &^ ringDiscarded)
		if header&ringDiscarded == 0 {
			records = append(records, at[ringHeader:ringHeader+length])
		}
		r.next += ringHeader + (length+7)&^7
	}
	return records
}

func (r *ring) release() { atomic.StoreUintptr((*uintptr)(unsafe.Pointer(&r.mine[0])), r.next) }

func (r *ring) close() { _, _ = unix.Munmap(r.mine), unix.Munmap(r.theirs) }
