package intsight

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/textfile"
	wire "github.com/hopsight/hopsight/internal/wire/intsight"
)

// maxReports bounds memory: reports are logged out of order, so all are sorted.
const maxReports = 5_000_000

var (
	csvColumns = strings.Fields("epoch eepoch flow psrc pdst path plen cps sps hds ipkts epkts drops ibytes ebytes")
	// textLine has the same values in the same order, with sizes in bits.
	textLine = regexp.MustCompile(`^\[(\d+)=>(\d+):(\d+)\]\((\d+)=>(\d+),p=(\d+),len=(\d+),cps=([^,]*),sps=([^)]*)\)` +
		`hd=(\d+)pkts=(\d+)=>(\d+)\((-?\d+)\)bits=(\d+)=>(\d+)$`)
)

// logFile parses the lines of one sN-reports.csv or sN-reports.txt.
type logFile struct {
	isText bool
	// header is a CSV file's columns, and order where each of csvColumns is among them.
	header []string
	order  []int
}

// readLog appends a log's reports. Only the last line may be bad: it was cut off.
func readLog(path string, reports []wire.Report, warn func(string)) ([]wire.Report, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, textfile.PathError(path, err)
	}
	defer f.Close()
	log := logFile{isText: strings.HasSuffix(strings.ToLower(path), ".txt")}
	lines := bufio.NewReader(textfile.NewReader(f))
	for number := 1; ; number++ {
		line, err := lines.ReadSlice('\n')
		unended := errors.Is(err, io.EOF)
		if errors.Is(err, bufio.ErrBufferFull) {
			return nil, fmt.Errorf("%s line %d: over %d bytes long, so not an IntSight report", path, number, len(line))
		} else if err != nil && !unended {
			return nil, textfile.PathError(path, err)
		}
		r, err := log.parse(strings.ToLower(strings.TrimSpace(string(line))))
		switch {
		case unended && (err != nil && number > 1 || r != nil && lostDigits(r)):
			warn(fmt.Sprintf("%s line %d: cut off: using the lines before it", path, number))
		case err != nil:
			return nil, fmt.Errorf("%s line %d: %w", path, number, err)
		case r != nil && len(reports) == maxReports:
			return nil, fmt.Errorf("%s line %d: the logs hold over %d reports", path, number, maxReports)
		case r != nil:
			reports = append(reports, *r)
		}
		if unended {
			return reports, nil
		}
	}
}

// lostDigits reports whether the last number of a line is too small to be whole.
func lostDigits(r *wire.Report) bool {
	return 5*float64(r.EgressBytes)*float64(r.IngressPackets) < float64(r.IngressBytes)*float64(r.EgressPackets)
}

// parse returns nil for a line that holds no report.
func (l *logFile) parse(line string) (*wire.Report, error) {
	// A # with no space after it is a spreadsheet's error value, not a comment.
	if strings.Trim(line, "#,; \t") == "" || strings.HasPrefix(line, "# ") || strings.HasPrefix(line, "sep=") {
		return nil, nil
	}
	if l.isText {
		m := textLine.FindStringSubmatch(strings.Join(strings.Fields(line), ""))
		if m == nil {
			return nil, fmt.Errorf("not an IntSight report: %.60q", line)
		}
		return parseValues(m[1:], 8)
	}
	// Spreadsheets save with semicolons or tabs, and with quotes.
	fields := strings.Split(separators.Replace(line), ",")
	for i, field := range fields {
		fields[i] = strings.Trim(field, ` "`)
	}
	for len(fields) > 1 && fields[len(fields)-1] == "" {
		fields = fields[:len(fields)-1]
	}
	if slices.Contains(fields, "epoch") {
		return nil, l.setHeader(fields)
	}
	if l.header == nil {
		_ = l.setHeader(csvColumns) // it has every column
	}
	if len(fields) != len(l.header) {
		return nil, fmt.Errorf("expected %d values (%s), found %d", len(l.header), strings.Join(l.header, ","), len(fields))
	}
	values := make([]string, len(l.order))
	for i, at := range l.order {
		values[i] = fields[at]
	}
	return parseValues(values, 1)
}

var separators = strings.NewReplacer(";", ",", "\t", ",")

func (l *logFile) setHeader(names []string) error {
	l.header, l.order = names, nil
	for _, name := range csvColumns {
		at := slices.Index(names, name)
		if at < 0 {
			return fmt.Errorf("the header has no column %q", name)
		}
		l.order = append(l.order, at)
	}
	return nil
}

// parseValues reads values in the order of csvColumns.
func parseValues(values []string, unitsPerByte int64) (*wire.Report, error) {
	var firstErr error
	column := -1
	fail := func(format string, args ...any) {
		if firstErr == nil {
			firstErr = fmt.Errorf("%s: %.40q is not %s", csvColumns[column], values[column], fmt.Sprintf(format, args...))
		}
	}
	number := func(low, high int64) int64 {
		column++
		n, err := strconv.ParseInt(strings.TrimSuffix(values[column], ".0"), 10, 64)
		if err != nil || n < low || n > high {
			fail("a whole number from %d to %d", low, high)
		}
		return n
	}
	word := func() uint32 { return uint32(number(0, math.MaxUint32)) }
	size := func() uint32 { return uint32(number(0, math.MaxUint32*unitsPerByte) / unitsPerByte) }
	r := new(wire.Report)
	bitmap := func(mark byte) (bits uint64) {
		column++
		text := values[column]
		if len(text) != int(r.Length) || strings.Trim(text, "-"+string(mark)) != "" {
			fail("- or %c for each of the %d hops", mark, r.Length)
		}
		for i := range len(text) {
			if text[i] == mark {
				bits |= 1 << i
			}
		}
		return bits
	}
	r.Epoch, r.EgressEpoch, r.Flow = word(), word(), word()
	r.Src, r.Dst, r.Code = uint16(number(0, 1023)), uint16(number(0, math.MaxUint16)), uint16(number(0, math.MaxUint16))
	r.Length = uint8(number(1, 63))
	r.Contention, r.Suspicion = bitmap('c'), bitmap('s')
	r.HighDelays, r.IngressPackets, r.EgressPackets = word(), word(), word()
	r.Drops = uint32(number(math.MinInt32, math.MaxUint32))
	r.IngressBytes, r.EgressBytes = size(), size()
	if firstErr != nil {
		return nil, firstErr
	}
	return r, nil
}
