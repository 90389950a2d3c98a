package model

// Input accounts for what was decoded.
type Input struct {
	Packets  uint64 `json:"packets"`
	Records  uint64 `json:"records"`
	Rejected uint64 `json:"rejected"`
	// From gaps in sequence numbers.
	RecordsLost uint64 `json:"records_lost"`
	// Records by format.
	Formats map[string]uint64 `json:"formats,omitempty"`
	Reasons map[string]uint64 `json:"rejected_by_reason,omitempty"`
	// Packets that were not telemetry, by what they were.
	Other map[string]uint64 `json:"not_telemetry,omitempty"`
}
