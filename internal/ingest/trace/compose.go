package trace

import "github.com/hopsight/hopsight/internal/model"

// header returns the scratch journey, with no hops yet.
func (j *Joiner) header(p *packet) *model.Journey {
	j.journey = model.Journey{
		Time: p.time, Flow: p.flow, Hops: j.journey.Hops[:0], Length: p.length, Weight: p.weight,
		Sampling: p.sampling, Interest: p.interest, Header: p.header,
	}
	return &j.journey
}

// compose returns the journey of the packet in hand, with no verdict yet.
func (j *Joiner) compose(p *packet) *model.Journey {
	out := j.header(p)
	for i := range j.visits {
		out.Hops = append(out.Hops, j.visits[i].hop)
		if j.visits[i].filled() {
			j.stats.Filled++
		}
	}
	return out
}

func (j *Joiner) send(p *packet, out *model.Journey) {
	p.stage, p.counted = done, false
	j.emit(out)
}
