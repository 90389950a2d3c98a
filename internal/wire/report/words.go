package report

import "bytes"

// A drop report from hopsight's agent gives its reason in words too, since
// Linux has more reasons than fit a code, and renumbers them. The words are
// the domain-specific metadata, padded with zeros.
const (
	wordsDomain = 0x4853
	wordsBit    = 0x4000
	maxWords    = 64
)

// SetReasonWords adds a drop's reason in words.
func (r *Report) SetReasonWords(text string) {
	r.Domain, r.DomainBits, r.DomainMetadata = wordsDomain, wordsBit, []byte(text[:min(len(text), maxWords)])
}

// ReasonWords returns a drop's reason in words, or nothing if the report has none.
func (r *Report) ReasonWords() []byte {
	if r.Domain != wordsDomain || r.DomainBits != wordsBit || len(r.DomainMetadata) > maxWords {
		return nil
	}
	return bytes.TrimRight(r.DomainMetadata, "\x00")
}
