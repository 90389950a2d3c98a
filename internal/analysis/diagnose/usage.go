package diagnose

import (
	"math"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/history"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// finest is the narrowest stretch over which a rate is taken.
	finest = 100 * time.Millisecond
	// usualBuckets is how many stretches a usual rate is the median of.
	usualBuckets = 24
	peakBuckets  = 60
)

// user is one client's traffic to one service at a port. Rates are in bytes a second.
type user struct {
	service model.Flow
	// flow is its one connection, or the service if it had several.
	flow        model.Flow
	connections int
	series      []*history.Series
	path        *model.Path
	suspect     bool
	// Over the contended period.
	bytes, packets, added float64
	// rate is while it was above its usual rate, and otherwise the mean.
	rate  float64
	usual usualRate
}

// usualRate is a median rate, and how much traffic strays from it by chance.
type usualRate struct {
	rate float64
	// variance grows by this much, in bytes squared, with each second.
	variance float64
}

// noise returns the standard deviation of the bytes in a stretch of time.
func (u usualRate) noise(seconds, packetSize float64) float64 {
	return math.Sqrt(max(u.variance, u.rate*packetSize) * seconds)
}

// usersOf gathers the traffic through a place by service. It keeps the users
// that sent nothing in the period too, as they count towards what is usual.
func (d *Diagnoser) usersOf(place model.Place, period model.Span) []*user {
	var users []*user
	byService := map[model.Flow]*user{}
	counted := map[model.Flow]bool{}
	for s := range d.history.Users(place) {
		service := s.Flow.Service()
		u := byService[service]
		if u == nil {
			u = &user{service: service, flow: service}
			byService[service], users = u, append(users, u)
		}
		u.series = append(u.series, s)
		t := s.In(period)
		if t.Packets == 0 {
			continue
		}
		u.bytes, u.packets = u.bytes+t.Bytes, u.packets+t.Packets
		u.suspect = u.suspect || s.SuspectAt > max(period.Start, 0)
		if u.path == nil || u.path.Partial {
			u.path = s.Path
		}
		if !counted[s.Flow] {
			counted[s.Flow] = true
			if u.connections++; u.connections == 1 {
				u.flow = s.Flow
			} else {
				u.flow = service
			}
		}
	}
	return users
}

// bucketsOf returns the bytes that users sent in each of at most n equal parts of a span.
func bucketsOf(span model.Span, n int, users ...*user) []float64 {
	buckets := make([]float64, max(1, min(n, int(span.Duration()/finest))))
	for _, u := range users {
		for _, s := range u.series {
			s.Spread(span, buckets)
		}
	}
	return buckets
}

// usualOver returns the users' joint usual rate over a span.
func usualOver(span model.Span, users ...*user) usualRate {
	buckets := bucketsOf(span, usualBuckets, users...)
	width := span.Duration().Seconds() / float64(len(buckets))
	typical := median(buckets)
	for i, b := range buckets {
		buckets[i] = math.Abs(b - typical)
	}
	const madToSigma = 1.4826
	sigma := madToSigma * median(buckets)
	// A slow drift is not noise, and would grow without bound in wide buckets.
	return usualRate{rate: typical / width, variance: min(sigma*sigma/width, typical*typical/width/width/4)}
}

func median(values []float64) float64 {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// rateOver returns the user's mean rate over a span.
func (u *user) rateOver(span model.Span) float64 {
	return bucketsOf(span, 1, u)[0] / span.Duration().Seconds()
}

// burstRate returns the user's rate while it was well above its usual one. A
// queue drains for longer than the burst that filled it, so a mean would mislead.
func (u *user) burstRate(period model.Span) float64 {
	buckets := make([]float64, max(1, min(peakBuckets, int(2*period.Duration()/finest))))
	for _, s := range u.series {
		s.Spread(period, buckets)
	}
	width := period.Duration().Seconds() / float64(len(buckets))
	usual := u.usual.rate * width
	bar := usual + (slices.Max(buckets)-usual)/2
	var sum, n float64
	for _, b := range buckets {
		if b >= bar {
			sum, n = sum+b, n+1
		}
	}
	return sum / max(n, 1) / width
}
