package prefetch

import "testing"

func TestFetchingChangesNothingWhateverIsAsked(t *testing.T) {
	type record [600]byte
	want := record{0: 1, 599: 2}
	got := want
	allocations := testing.AllocsPerRun(10, func() {
		local := got
		Of(&local)
		Of(&got)
		Of(&struct{}{})
		Of[record](nil)
		for _, span := range [][2]int{{0, 600}, {599, 2}, {600, 0}, {-1, 1}, {1, -1}} {
			Span(got[:1], span[0], span[1])
			Span([]record(nil), span[0], span[1])
		}
	})
	if got != want || allocations > 0 {
		t.Errorf("%v allocations, and the record is %v", allocations, got)
	}
}
