package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/bench"
	"github.com/hopsight/hopsight/internal/bench/traffic"
	"github.com/hopsight/hopsight/internal/ingest/receive"
)

const asLoop = "HOPSIGHT_BENCH_LOOP"

// receiveOnly is the least that a reader of sockets can do: recvmmsg, with the
// collector's rests, and no addresses or times. It prints its address, and its
// count after a silence.
func receiveOnly() int {
	const batch, silence = 64, 4 * drainTime
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK, 0)
	if err != nil || unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}) != nil {
		return 2
	}
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, receive.WantedSocketBuffer) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, receive.WantedSocketBuffer)
	}
	doubled, _ := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	name, err := unix.Getsockname(fd)
	if err != nil {
		return 2
	}
	fmt.Printf("127.0.0.1:%d\n", name.(*unix.SockaddrInet4).Port)

	messages := make([]struct {
		unix.Msghdr
		length uint32
	}, batch)
	for i := range messages {
		messages[i].Iov, messages[i].Iovlen = &unix.Iovec{Base: &make([]byte, 2048)[0], Len: 2048}, 1
	}
	count, busy := 0, false
	for heard := time.Now(); time.Since(heard) < silence; {
		n, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, uintptr(fd), uintptr(unsafe.Pointer(&messages[0])), batch, 0, 0, 0)
		if errno != 0 && !busy {
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(drainTime.Milliseconds()))
			continue
		}
		if busy = errno == 0 && n == batch; errno == 0 {
			count, heard = count+int(n), time.Now()
		}
		if !busy && doubled/2 >= receive.WantedSocketBuffer/4 {
			time.Sleep(receive.Nap)
		}
	}
	fmt.Println(count)
	return 0
}

func (s *session) loop(load traffic.Load) (float64, error) {
	cmd := exec.CommandContext(s.ctx, "/proc/self/exe")
	cmd.Env = append(os.Environ(), asLoop+"=1")
	out, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return 0, err
	}
	var address string
	var count float64
	if _, err = fmt.Fscanln(out, &address); err == nil {
		_, err = s.offer(nil, address, traffic.Reports(load), load.PerSecond, peerTime)
	}
	_, uncounted := fmt.Fscanln(out, &count)
	if err = errors.Join(err, uncounted, cmd.Wait()); err != nil {
		return 0, err
	}
	return float64(bench.CPU(cmd)) / count, nil
}

// freePorts returns a UDP and a TCP address on loopback that were just free.
func freePorts() (udp, tcp string, err error) {
	u, err := net.ListenPacket("udp4", "127.0.0.1:0")
	if err != nil {
		return "", "", err
	}
	defer u.Close()
	t, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return "", "", err
	}
	return u.LocalAddr().String(), t.Addr().String(), t.Close()
}

// goflow2 runs at its cheapest: one core kept busy, no queue, and protobuf to the null device.
func (s *session) goflow2(load traffic.Load, ours float64) error {
	if _, err := exec.LookPath("goflow2"); err != nil {
		s.note("goflow2 is not on the PATH, so it was not run.")
		return nil
	}
	udp, tcp, err := freePorts()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(s.ctx, "goflow2", "-listen", "sflow://"+udp+"?blocking=true", "-addr", tcp, "-format", "bin", "-transport.file", os.DevNull)
	cmd.Env = append(os.Environ(), "GOMAXPROCS=1")
	if err := cmd.Start(); err != nil {
		return err
	}
	// Its UDP socket opens just after its metrics do.
	for began, up := time.Now(), false; !up && time.Since(began) < time.Minute; time.Sleep(time.Second) {
		_, down := bench.Metrics(bench.Client(nil), "http://"+tcp)
		up = down == nil
	}
	_, err = s.offer(nil, udp, traffic.SFlow(load), load.PerSecond, peerTime)
	metrics, unanswered := bench.Metrics(bench.Client(nil), "http://"+tcp)
	if err = errors.Join(err, unanswered, cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil {
		return fmt.Errorf("goflow2: %w", err)
	}
	samples := metrics["goflow2_flow_process_sf_samples_total"]
	if samples == 0 {
		return errors.New("goflow2 decoded nothing")
	}
	theirs := float64(bench.CPU(cmd)) / samples
	s.row("goflow2, one sFlow sample a datagram, nothing stored", theirs, fmt.Sprintf("%.1f times `serve`", theirs/ours), "10 times", theirs/ours >= 10)
	return nil
}
