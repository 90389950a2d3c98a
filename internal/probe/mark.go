package probe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/order"
)

// Mark has every agent copy all of some traffic for a time.
type Mark struct {
	// Filter has addresses in place of names.
	Filter string
	Length time.Duration
	Nodes  []*config.Node

	config *config.Config
	agents agents
}

// NewMark checks a mark, and sends nothing.
func NewMark(cfg *config.Config, text string, length time.Duration) (*Mark, error) {
	expr, err := filter.Parse(text, cfg)
	switch {
	case err != nil:
		return nil, err
	case expr == nil:
		return nil, errors.New("a mark needs a filter")
	case length <= 0 || length > order.MaxMark:
		return nil, fmt.Errorf("a mark lasts for more than no time, and at most %s", order.MaxMark)
	case len(cfg.Agent.Nodes) == 0:
		return nil, errors.New("the config lists no agents, and only agents take marks")
	}
	if _, err := expr.Matches(config.MaxMarkRules); err != nil {
		return nil, err
	}
	for _, n := range cfg.Nodes {
		if cfg.Mirrors.Sample > 1 && cfg.AgentNode(n.ID.String()) == nil {
			return nil, fmt.Errorf("%s has no agent and copies only a sample, so marked packets would read as lost there: have the hosts set the debug bit", cfg.NodeName(n.ID))
		}
	}
	m := &Mark{Filter: expr.String(), Length: length, config: cfg}
	for _, a := range cfg.Agent.Nodes {
		n, err := (&Prober{Config: cfg}).Node(model.NodeID(uint64(a.ID)).String())
		if err != nil {
			return nil, err
		}
		m.Nodes = append(m.Nodes, n)
	}
	return m, nil
}

// Set marks all the agents or none: a packet that only some of them copy would read as lost.
func (m *Mark) Set(ctx context.Context) error {
	if err := m.agents.loadKey(m.config); err != nil {
		return err
	}
	greeted := make([]*agent, len(m.Nodes))
	err := m.each(func(i int) (err error) {
		greeted[i], err = m.agents.greet(ctx, m.config, m.config.Agent.Nodes[i].ID, m.Nodes[i])
		if err == nil && !greeted[i].Marks {
			err = fmt.Errorf(`the agent on %s does not accept marks: add them to "accept" under "probes"`, m.config.NodeName(m.Nodes[i].ID))
		}
		return err
	})
	for _, a := range greeted {
		if a != nil {
			m.agents.known[a.id] = a
		}
	}
	if err != nil {
		return err
	}
	if err := m.tell(ctx, m.Length); err != nil {
		_ = m.Lift(context.WithoutCancel(ctx)) // what cannot be lifted runs out
		return err
	}
	return nil
}

// Lift ends a mark early.
func (m *Mark) Lift(ctx context.Context) error { return m.tell(ctx, 0) }

// Close lets go of the agents. The mark stays until it runs out.
func (m *Mark) Close() { m.agents.close() }

func (m *Mark) tell(ctx context.Context, length time.Duration) error {
	return m.each(func(i int) error {
		answer, err := m.agents.known[m.config.Agent.Nodes[i].ID].ask(ctx, order.Mark, order.MarkBody(m.Filter, length))
		if len(answer.Body) > 0 {
			err = errors.New(string(answer.Body))
		}
		if err != nil {
			return fmt.Errorf("the agent on %s: %w", m.config.NodeName(m.Nodes[i].ID), err)
		}
		return nil
	})
}

func (m *Mark) each(do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(256)
	for i := range m.Nodes {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}
