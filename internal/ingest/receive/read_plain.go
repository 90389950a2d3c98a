package receive

import (
	"net"

	"github.com/hopsight/hopsight/internal/model"
)

// plainReader reads one UDP datagram a call, on any system.
type plainReader struct {
	conn   *net.UDPConn
	clock  *Clock
	buffer []byte
	packet [1]Packet
}

func newPlainReader(s *socket, clock *Clock) *plainReader {
	udp, _ := s.conn.(*net.UDPConn)
	return &plainReader{conn: udp, clock: clock, buffer: make([]byte, maxDatagram)}
}

func (*plainReader) busy() bool { return false }

func (r *plainReader) read() ([]Packet, error) {
	n, from, err := r.conn.ReadFromUDPAddrPort(r.buffer)
	if err != nil {
		return nil, err
	}
	r.packet[0] = Packet{Time: r.clock.Now(), From: model.AddrOf(from.Addr()), Data: r.buffer[:n]}
	return r.packet[:], nil
}
