package bmv2

import (
	"fmt"
	"net"
	"time"

	"github.com/apache/thrift/lib/go/thrift"

	"github.com/hopsight/hopsight/internal/dataplane/psa"
)

// patience bounds the wait for a connection, and for each answer.
const patience = 20 * time.Second

// onlyContext is the one context that psa_switch has.
const onlyContext = int32(0)

// Client writes to a switch's control port. It is for one goroutine.
type Client struct {
	conn          net.Conn
	tables, ports *thrift.TStandardClient
	// written has this client's entries, by table and then by what they match.
	written map[string]map[string]writtenEntry
}

type writtenEntry struct {
	handle int32
	action string
}

// Dial connects to a switch's Thrift port.
func Dial(address string) (*Client, error) {
	conn, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return nil, fmt.Errorf("reach the switch: %w", err)
	}
	limits := &thrift.TConfiguration{SocketTimeout: patience, MaxMessageSize: 1 << 20}
	protocol := thrift.NewTBinaryProtocolConf(thrift.NewTBufferedTransport(thrift.NewTSocketFromConnConf(conn, limits), 1<<12), limits)
	service := func(name string) *thrift.TStandardClient {
		return thrift.NewTStandardClient(protocol, thrift.NewTMultiplexedProtocol(protocol, name))
	}
	return &Client{conn: conn, tables: service("standard"), ports: service("psa_switch"), written: map[string]map[string]writtenEntry{}}, nil
}

// Close leaves the switch as it is.
func (c *Client) Close() error { return c.conn.Close() }

// Load writes a whole setup.
func (c *Client) Load(s psa.Setup) error {
	if _, err := call(c.ports, "mirroring_session_add", int32(s.Clone.Session), record{int32(s.Clone.Port)}); err != nil {
		return fmt.Errorf("add the clone session: %w", err)
	}
	for _, q := range s.Queues {
		_, err := call(c.ports, "set_egress_queue_depth", int32(q.Port), int32(q.Packets))
		if err == nil {
			_, err = call(c.ports, "set_egress_queue_rate", int32(q.Port), int64(q.PerSecond))
		}
		if err != nil {
			return fmt.Errorf("set the queue of port %d: %w", q.Port, err)
		}
	}
	return c.Write(s.Tables)
}

// Write gives tables these contents. The first time it empties each. After
// that it writes only what has changed, and adds before it deletes.
func (c *Client) Write(tables []psa.Table) error {
	for _, t := range tables {
		if err := c.write(t); err != nil {
			delete(c.written, t.Name)
			return fmt.Errorf("write the table %s: %w", t.Name, err)
		}
	}
	return nil
}

func (c *Client) write(t psa.Table) (err error) {
	if t.Default != nil {
		_, err := call(c.tables, "bm_mt_set_default_action", onlyContext, t.Name, t.Default.Name, paramsOf(t.Default))
		return err
	}
	before, known := c.written[t.Name]
	if !known {
		if _, err := call(c.tables, "bm_mt_clear_entries", onlyContext, t.Name, false); err != nil {
			return err
		}
	}
	now := map[string]writtenEntry{}
	for _, e := range t.Entries {
		match, action := matchText(e.Match)+rankText(e.Rank), e.Action.Name+paramsText(e.Action.Params)
		old, exists := before[match]
		if !exists {
			old.handle, err = call(c.tables, "bm_mt_add_entry", onlyContext, t.Name, matchOf(e.Match), e.Action.Name, paramsOf(&e.Action), optionsOf(e.Rank))
		} else if old.action != action {
			_, err = call(c.tables, "bm_mt_modify_entry", onlyContext, t.Name, old.handle, e.Action.Name, paramsOf(&e.Action))
		}
		if err != nil {
			return err
		}
		now[match] = writtenEntry{old.handle, action}
		delete(before, match)
	}
	for _, old := range before {
		if _, err := call(c.tables, "bm_mt_delete_entry", onlyContext, t.Name, old.handle); err != nil {
			return err
		}
	}
	c.written[t.Name] = now
	return nil
}

// matchOf gives each key as its kind, and then the field that that kind has.
func matchOf(keys []psa.Key) list {
	const exact, prefix, ternary, between = 0, 1, 2, 4
	match := list{of: thrift.STRUCT}
	for _, k := range keys {
		kind, body := exact, record{string(k.Value)}
		switch {
		case k.Prefix != nil:
			kind, body = prefix, append(body, int32(*k.Prefix))
		case k.Mask != nil:
			kind, body = ternary, append(body, string(k.Mask))
		case k.High != nil:
			kind, body = between, append(body, string(k.High))
		}
		key := make(record, kind+2)
		key[0], key[kind+1] = int32(kind), body
		match.items = append(match.items, key)
	}
	return match
}

func paramsOf(a *psa.Action) list {
	params := list{of: thrift.STRING}
	for _, p := range a.Params {
		params.items = append(params.items, string(p))
	}
	return params
}

// optionsOf gives a rank as a priority, of which bmv2's lowest wins.
func optionsOf(rank int) record {
	if rank == 0 {
		return record{}
	}
	return record{int32(rank)}
}
