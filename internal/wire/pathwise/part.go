package pathwise

// Rest returns the bytes of the records that [Report.Next] has yet to read.
func (r *Report) Rest() []byte { return r.rest }

// AppendPart writes a report that has the headers of one that parsed, and the
// bytes of some of its records.
func AppendPart(b, report, records []byte) []byte {
	start := len(b)
	b = append(append(b, report[:recordsStart]...), records...)
	for (len(b)-start)%4 != 0 {
		b = append(b, 0)
	}
	part := b[start:]
	part[9], part[10] = byte((len(part)-reportStart-4)/4), byte((len(part)-clockStart)/4)
	return b
}
