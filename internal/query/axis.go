package query

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Axis is the time axis that all the series of an answer share. Point i covers
// the step that begins at start + i * step_ns.
type Axis struct {
	Start  model.Time    `json:"start"`
	Step   time.Duration `json:"step_ns"`
	Points int           `json:"points"`

	observed model.Span
}

var axisSteps = []time.Duration{
	100 * time.Millisecond, 200 * time.Millisecond, 500 * time.Millisecond, time.Second, 2 * time.Second, 5 * time.Second,
	10 * time.Second, 30 * time.Second, time.Minute, 2 * time.Minute, 5 * time.Minute, 10 * time.Minute, 30 * time.Minute,
	time.Hour, 3 * time.Hour, 6 * time.Hour, 12 * time.Hour, day,
}

// axis covers the observed part of span in at most the given number of points.
func (a *asking) axis(span model.Span, points int) Axis {
	x := Axis{observed: a.observed(span)}
	span = x.observed
	if points == 1 {
		x.Start, x.Step, x.Points = span.Start, max(span.Duration(), 1), 1
		return x
	}
	for i := 0; i == 0 || x.Points > points; i++ {
		if i < len(axisSteps) {
			x.Step = axisSteps[i]
		} else {
			x.Step *= 2
		}
		x.Start = span.Start.Floor(x.Step)
		x.Points = int((span.End.Sub(x.Start)-1)/x.Step) + 1
	}
	// The first and last steps are read whole, as far as there is history.
	x.observed = a.observed(x.Span())
	return x
}

// Span returns all the time that the axis covers.
func (x *Axis) Span() model.Span { return model.Span{Start: x.Start, End: x.Point(x.Points).Start} }

// Point returns the time that point i covers.
func (x *Axis) Point(i int) model.Span {
	start := x.Start.Add(time.Duration(i) * x.Step)
	return model.Span{Start: start, End: start.Add(x.Step)}
}

// spread calls add for each point that span overlaps, with its share of span.
func (x *Axis) spread(span model.Span, add func(point int, share float64)) {
	span.End = max(span.End, span.Start+1)
	for i := int(max(span.Start.Sub(x.Start), 0) / x.Step); i < x.Points && x.Point(i).Start < span.End; i++ {
		if overlap := x.Point(i).Overlap(span); overlap > 0 {
			add(i, float64(overlap)/float64(span.Duration()))
		}
	}
}

// toRates turns the bytes at each point into bit/s.
func (x *Axis) toRates(bytes Series) Series {
	for i := range bytes {
		bytes[i] *= 8 / max(x.Point(i).Overlap(x.observed), 1).Seconds()
	}
	return bytes
}

func (x *Axis) zeros() Series { return make(Series, x.Points) }

func (x *Axis) blanks() Series { return slices.Repeat(Series{math.NaN()}, x.Points) }

// Series has a value for each point of the axis, or null where nothing was measured.
type Series []float64

// add adds to point i, which from then on counts as measured.
func (s Series) add(i int, v float64) {
	if math.IsNaN(s[i]) {
		s[i] = 0
	}
	s[i] += v
}

// raise makes point i at least v.
func (s Series) raise(i int, v float64) {
	if !(s[i] >= v) {
		s[i] = v
	}
}

// MarshalJSON writes null for NaN, and no more digits than a chart can use.
func (s Series) MarshalJSON() ([]byte, error) {
	out := []byte{'['}
	for i, v := range s {
		if i > 0 {
			out = append(out, ',')
		}
		switch {
		case math.IsNaN(v) || math.IsInf(v, 0):
			out = append(out, "null"...)
		case math.Abs(v) >= 1e5:
			out = strconv.AppendFloat(out, v, 'f', 0, 64)
		default:
			out = strconv.AppendFloat(out, v, 'g', 6, 64)
		}
	}
	return append(out, ']'), nil
}

// UnmarshalJSON reads null as NaN.
func (s *Series) UnmarshalJSON(data []byte) error {
	var values []*float64
	if err := json.Unmarshal(data, &values); err != nil {
		return err
	}
	*s = make(Series, len(values))
	for i, v := range values {
		if (*s)[i] = math.NaN(); v != nil {
			(*s)[i] = *v
		}
	}
	return nil
}
