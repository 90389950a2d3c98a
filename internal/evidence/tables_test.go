package evidence

import (
	"math"
	"testing"
)

func TestCellsStayText(t *testing.T) {
	var got table
	got.add("=1+1", " @SUM(A1)", "-x", "a,\"b\"\n\x1b", -1.5, math.NaN(), nil, uint64(7))
	if want := `'=1+1,' @SUM(A1),'-x,"a,""b""\n\x1b",-1.5,,,7` + "\n"; string(got.bytes()) != want {
		t.Errorf("got  %swant %s", got.bytes(), want)
	}
}
