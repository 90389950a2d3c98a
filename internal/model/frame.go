package model

// Frame is one captured packet.
type Frame struct {
	Time Time
	// Number counts from 1 in each input.
	Number uint64
	// Link is the pcap link type: 1 for Ethernet.
	Link uint16
	// Length is the size on the wire, of which Data may be only the start.
	Length uint32
	// Data is valid until the next frame is read.
	Data []byte
}

// LinkPayload is the link type of a bare UDP payload, with no headers before
// it. It is the first of the numbers that pcap leaves for private use.
const LinkPayload = 147
