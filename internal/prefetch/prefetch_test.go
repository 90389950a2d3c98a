package prefetch

import "testing"

func TestOfChangesNothingAndTakesNil(t *testing.T) {
	type record [600]byte
	want := record{0: 1, 599: 2}
	got := want
	allocations := testing.AllocsPerRun(10, func() {
		local := got
		Of(&local)
		Of(&got)
		Of(&struct{}{})
		Of[record](nil)
	})
	if got != want || allocations > 0 {
		t.Errorf("%v allocations, and the record is %v", allocations, got)
	}
}
