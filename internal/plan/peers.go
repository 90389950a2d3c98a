package plan

import "math"

// stream is reports, and their bytes from the IP header on, in one second.
type stream struct{ reports, bytes float64 }

func (s *stream) add(reports, each float64) {
	s.reports += reports
	s.bytes += reports * each
}

// cost is what one way of monitoring takes.
type cost struct {
	// idle is sent always, and trouble on top of it.
	idle, trouble stream
	header        float64
	// memory gives the bytes at a node that begins so many flows, and ends as many.
	memory func(flows float64) float64
}

const (
	ipAndUDP    = 20 + 8
	mirrorBytes = 128
)

func stateless(float64) float64 { return 0 }

// bitsFor returns the bits that hold the numbers from 0 to x.
func bitsFor(x float64) float64 { return math.Ceil(math.Log2(max(x, 0) + 1)) }

// flowTableBits is the table that gives a node's flows their numbers: an entry
// for each direction, keyed by edge nodes, protocol and ports.
func flowTableBits(t *traffic, flows float64) float64 {
	return 2 * flows * (2*bitsFor(float64(t.nodes)) + 8 + 2*16 + bitsFor(2*flows-2))
}

func mirroring(t *traffic) cost {
	c := cost{memory: stateless}
	c.idle.add(t.packetLinks, mirrorBytes)
	return c
}

func intMD(t *traffic) cost {
	const (
		fixed = 4 + 12 // shim and header
		hop   = 4 * 4  // node, ports, latency and queue
		// The report's two headers and fixed contents, and the packet's IP and TCP headers.
		report = ipAndUDP + 8 + 4 + 8 + 40
	)
	c := cost{header: fixed + hop*float64(t.longest+1), memory: stateless}
	c.idle.add(t.packets, report+fixed+hop)
	c.idle.bytes += t.packetLinks * hop
	return c
}

// flowReport is what a report of one flow's epoch adds to the packet's header:
// the flow's number, the sink's epoch, and its packets and bytes.
const flowReport = ipAndUDP + 4 + 2 + 4 + 4

func switchPointer(t *traffic) cost {
	const fixed, link = 17, 8
	c := cost{header: fixed + link*float64(t.longest)}
	c.idle.add(t.epochs, flowReport+fixed)
	c.idle.bytes += t.epochLinks * link
	c.memory = func(flows float64) float64 {
		const counters = 2 * (16 + 32 + 32) // epoch, packets and bytes, at both ends
		pointers := 3 * 1000 / epochsPerSecond * float64(t.nodes)
		return (flowTableBits(t, flows) + flows*(counters+8*c.header) + pointers) / 8
	}
	return c
}

func intSight(t *traffic) cost {
	const epoch, delayAndCounts, nextHeader, latePackets = 16, 3 * 32, 8, 4
	diameter := float64(t.diameter)
	path := bitsFor(float64(t.nodes)) + bitsFor(diameter) + bitsFor(t.equalPaths) + 2*diameter
	c := cost{header: math.Ceil((epoch + path + delayAndCounts + nextHeader) / 8)}
	for _, p := range t.pairs {
		c.trouble.add(p.epochs*p.exposure, flowReport+latePackets+c.header)
	}
	c.memory = func(flows float64) float64 {
		const source, sink, objective = epoch + 2*32, 2*epoch + 5*32, 4 + 2*32
		return (flowTableBits(t, flows) + flows*(source+sink+path+objective+bitsFor(2*flows-2))) / 8
	}
	return c
}
