package namespace

import (
	"fmt"

	"github.com/safchain/ethtool"
)

// Offload is a set of a device's features, by their ethtool names.
type Offload []string

// The offloads that hide things from a test or from the agent.
var (
	// Segmentation lets a device take packets larger than its MTU.
	Segmentation = Offload{"tx-tcp-segmentation", "tx-tcp6-segmentation", "tx-tcp-ecn-segmentation",
		"tx-tcp-mangleid-segmentation", "tx-udp-segmentation", "tx-generic-segmentation", "tx-gso-list"}
	// SendChecksum lets a veth pass packets whose checksum was never computed.
	SendChecksum = Offload{"tx-checksum-ip-generic"}
	// ReceiveChecksum lets a veth's receiver skip verifying checksums.
	ReceiveChecksum = Offload{"rx-checksum"}
)

// Disable turns an offload off on one device.
func (n *Namespace) Disable(device string, offload Offload) error {
	off := map[string]bool{}
	for _, name := range offload {
		off[name] = false
	}
	return n.Do(func() error {
		tool, err := ethtool.NewEthtool()
		if err != nil {
			return err
		}
		defer tool.Close()
		if err := tool.Change(device, off); err != nil {
			return fmt.Errorf("turn offloads off on %s: %w", device, err)
		}
		return nil
	})
}
