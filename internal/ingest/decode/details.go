package decode

import (
	"encoding/json"
	"fmt"
)

// Details is the fields that only one format has. It is a JSON object that
// keeps their order.
type Details []Detail

// Detail is one such field.
type Detail struct {
	Name  string
	Value any
}

func (d *Details) add(name string, value any) *Details {
	*d = append(*d, Detail{name, value})
	return d
}

// MarshalJSON writes an object.
func (d Details) MarshalJSON() ([]byte, error) {
	b := []byte{'{'}
	for i, detail := range d {
		value, err := json.Marshal(detail.Value)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			b = append(b, ',')
		}
		b = fmt.Appendf(b, "%q:%s", detail.Name, value)
	}
	return append(b, '}'), nil
}

func hexadecimal[T ~uint8 | ~uint16 | ~uint32 | ~uint64](v T, digits int) string {
	return fmt.Sprintf("0x%0*x", digits, uint64(v))
}
