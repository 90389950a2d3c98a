package trace

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	ms    = time.Millisecond
	epoch = model.Time(1_700_000_000 * time.Second)
	host  = 99 // the port that faces hosts
)

// fabric makes the telemetry of a network whose truth is known. A port is numbered for the node behind it.
type fabric struct {
	seed    uint64
	flows   int
	pps     int // over all flows
	seconds float64
	// path defaults to leaf 1 or 2, spine 11 or 12, then leaf 3.
	path func(flow int, t time.Duration) []int
	// drops says whether the packet vanishes after a node, and queue how long the node holds it.
	drops func(r *rand.Rand, flow, node int, t time.Duration) bool
	queue func(node int, t time.Duration) time.Duration
	mute  func(node int, t time.Duration) bool

	mirrors, bothWays, flatTTL, sequenced, twins, shortFlows, owned, sharedLoss bool
	loss, burst, duplicates                                                     float64
	jitter                                                                      time.Duration
	sampling                                                                    model.Sampling
}

type outcome struct {
	sent, lost int
	suspected  int
	journeys   []model.Journey
	verdicts   [4]int
	places     map[model.Place]int
	paths      map[string]int // of whole journeys
	firstDrop  time.Duration  // when it was told
	now        time.Duration
	stats      Stats
}

func (o *outcome) Journey(j *model.Journey) {
	o.journeys = append(o.journeys, j.Clone())
	n := int(max(j.Weight, 1))
	o.verdicts[j.Verdict] += n
	if j.Verdict == model.Dropped || j.Verdict == model.Looped {
		if len(o.places) == 0 {
			o.firstDrop = o.now
		}
		o.places[j.Drop.At] += n
	} else if j.Drop.Inferred {
		o.suspected += n
	} else if !j.Partial {
		o.paths[nodesOf(j)] += n
	}
}

func newOutcome() *outcome { return &outcome{places: map[model.Place]int{}, paths: map[string]int{}} }

func nodesOf(j *model.Journey) (text string) {
	for _, h := range j.Hops {
		text += " " + h.Node.String()
	}
	return text[min(1, len(text)):]
}

func flowOf(n int) model.Flow {
	return model.Flow{
		Src: model.Addr4([]byte{10, 0, 0, byte(n / 2 % 2)}), Dst: model.Addr4([]byte{10, 0, 3, 1}),
		SrcPort: uint16(n), DstPort: 443, Proto: 6, Kind: model.PortFlow,
	}
}

func leafSpine(flow int, _ time.Duration) []int { return []int{1 + flow/2%2, 11 + flow%2, 3} }
func chain(int, time.Duration) []int            { return []int{1, 2, 3, 4, 5} }

func postcard(flow int, id uint64, node, in, out int, ttl uint8, at time.Duration) model.Sighting {
	hop := model.Hop{Step: model.Step{Node: model.NodeID(uint64(node)), In: uint32(in), Out: uint32(out)}, Clock: at, Delay: 1000, Has: model.HasClock | model.HasDelay}
	return model.Sighting{
		Journey: model.Journey{Time: epoch.Add(at), Flow: flowOf(flow), Hops: []model.Hop{hop}, Length: 100},
		Kind:    model.Postcard, Packet: id, TTL: ttl,
	}
}

// send returns every record that the nodes send, in order of arrival.
func (f *fabric) send(r *rand.Rand, o *outcome) (all []*model.Sighting) {
	for o.sent < int(f.seconds*float64(f.pps)) {
		start := time.Duration(o.sent) * time.Second / time.Duration(f.pps)
		flow, id := o.sent%f.flows, uint64(o.sent)
		o.sent++
		if f.twins {
			id = 7
		}
		path, t, ttl := f.path(flow, start), start, uint8(64)
		ports := slices.Concat([]int{host}, path, []int{host})
		for i, node := range path {
			s := postcard(flow, id, node, ports[i], ports[i+2], ttl, t)
			s.Sampling = f.sampling
			if f.shortFlows {
				s.Flow.SrcPort = uint16(o.sent)
			}
			if f.mirrors {
				s.Kind, s.Hops[0] = model.Mirror, model.Hop{Step: model.Step{Node: s.Hops[0].Node, In: model.NoPort, Out: model.NoPort}}
			}
			t += 20 * time.Microsecond
			if f.queue != nil {
				t += f.queue(node, start)
			}
			if !f.flatTTL {
				ttl--
			}
			gone := f.drops != nil && f.drops(r, flow, node, start)
			if gone && f.owned {
				s.Verdict, s.Drop = model.Dropped, model.Drop{At: model.Place{Node: s.Hops[0].Node, Port: s.Hops[0].Out}, Reason: "ACL"}
			}
			copies := []model.Sighting{s}
			if f.bothWays && (!gone || i < len(path)-1) {
				s.TTL, s.Time = ttl, epoch.Add(t)
				copies = append(copies, s)
			}
			if r.Float64() < f.duplicates {
				copies = append(copies, s)
			}
			for _, c := range copies {
				c.Time = c.Time.Add(time.Duration(r.Float64() * float64(f.jitter)))
				if f.mute == nil || !f.mute(node, t) {
					all = append(all, &c)
				}
			}
			if gone {
				o.lost++
				break
			}
		}
	}
	slices.SortFunc(all, func(a, b *model.Sighting) int { return cmp.Compare(a.Time, b.Time) })
	return all
}

func (f fabric) run() *outcome {
	f.flows, f.pps, f.seconds = cmp.Or(f.flows, 8), cmp.Or(f.pps, 1000), cmp.Or(f.seconds, 6)
	if f.path == nil {
		f.path = leafSpine
	}
	r, o := rand.New(rand.NewPCG(f.seed, 1)), newOutcome()
	j := New(o)
	type sender struct {
		model.Coverage
		gap      uint64
		bursting bool
	}
	var senders [32]sender
	cover := func() {
		for i := range senders {
			c := &senders[i].Coverage
			c.Span = model.Span{Start: epoch.Add(o.now - 1).Floor(time.Second), End: epoch.Add(o.now)}
			c.Sender.Node, c.Sequenced = model.NodeID(uint64(i)), f.sequenced
			j.Coverage(c)
			c.Received, c.Lost = 0, 0
		}
	}
	for _, s := range f.send(r, o) {
		for s.Time >= epoch.Add(o.now+100*ms) {
			if o.now += 100 * ms; o.now%time.Second == 0 {
				cover()
			}
			j.Advance(epoch.Add(o.now))
		}
		from := &senders[s.Hops[0].Node.Lo]
		channel := &from.bursting
		if f.sharedLoss {
			channel = &senders[0].bursting
		}
		switch {
		case f.burst == 0:
			*channel = r.Float64() < f.loss
		case *channel:
			*channel = r.Float64() >= 1/f.burst
		default:
			*channel = r.Float64() < f.loss/(1-f.loss)/f.burst
		}
		if *channel {
			from.gap++
			continue
		}
		from.Received, from.Lost, from.gap = from.Received+1, from.Lost+from.gap, 0
		j.Sighting(s)
	}
	o.now += 100 * ms
	cover()
	j.Flush()
	o.stats = j.Stats()
	return o
}
