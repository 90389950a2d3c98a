package filter

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
)

// The bounds on a filter, which is run against every row of a scan.
const (
	MaxLength = 4096
	MaxDepth  = 32
)

var (
	kinds      = []string{"host", "net", "port", "portrange", "proto", "node", "flow"}
	bareProtos = []string{"tcp", "udp", "icmp", "icmp6", "sctp", "gre", "esp"}
	starters   = slices.Concat(kinds, bareProtos, []string{"src", "dst", "not", "ip", "ip6"})
)

// Begins reports whether text begins as a filter does, rather than as a bare name.
func Begins(text string) bool {
	tokens, err := lex(text)
	return err != nil || tokens[0].isEnd() || tokens[0].word() == "(" || slices.Contains(starters, tokens[0].word())
}

func bareProto(word string) (uint8, bool) {
	proto, err := model.ParseProto(word)
	return proto, err == nil && slices.Contains(bareProtos, word)
}

// Parse reads a filter. Names of nodes and hosts come from cfg, which may be
// nil. Blank text gives the nil Expr, and a mistake gives an [*Error].
//
// As in tcpdump, "and" and "or" rank the same and group from the left, and a
// bare value repeats the words before the last one: "port 80 or 443".
func Parse(text string, cfg *config.Config) (*Expr, error) {
	if len(text) > MaxLength {
		return nil, &Error{Column: 1, Problem: fmt.Sprintf("it is longer than the limit of %d bytes", MaxLength)}
	}
	tokens, err := lex(text)
	if err != nil || len(tokens) == 1 {
		return nil, err
	}
	if cfg == nil {
		cfg = &config.Config{}
	}
	p := parser{tokens: tokens, cfg: cfg}
	e, err := p.expression(0)
	if err != nil {
		return nil, err
	}
	if t := p.peek(0); !t.isEnd() {
		return nil, t.errorf("this parenthesis was never opened")
	}
	if e.depth() > MaxDepth {
		return nil, tooDeep(tokens[0])
	}
	return e, nil
}

func (e *Expr) depth() int {
	depth := 0
	for _, arg := range e.Args {
		depth = max(depth, arg.depth()+1)
	}
	return depth
}

func tooDeep(t token) error { return t.errorf("it nests deeper than the limit of %d levels", MaxDepth) }

// qualifiers are the words before a value: "tcp dst port".
type qualifiers struct {
	proto *Expr
	side  Side
	both  bool // "src and dst"
	kind  string
}

type parser struct {
	tokens []token
	cfg    *config.Config
	last   qualifiers
}

func (p *parser) peek(ahead int) token { return p.tokens[min(ahead, len(p.tokens)-1)] }

func (p *parser) take() token {
	t := p.tokens[0]
	if !t.isEnd() {
		p.tokens = p.tokens[1:]
	}
	return t
}

func (p *parser) expression(depth int) (*Expr, error) {
	left, err := p.operand(depth)
	for err == nil {
		t := p.peek(0)
		if t.isEnd() || t.word() == ")" {
			return left, nil
		}
		if t.word() != "and" && t.word() != "or" {
			return nil, t.errorf(`expected "and" or "or" before %s%s`, t, suggest(t.text, slices.Concat([]string{"and", "or"}, starters)))
		}
		p.take()
		var right *Expr
		right, err = p.operand(depth)
		if t.word() == "and" {
			left = All(left, right)
		} else {
			left = Any(left, right)
		}
	}
	return nil, err
}

func (p *parser) operand(depth int) (*Expr, error) {
	t := p.peek(0)
	if depth > MaxDepth {
		return nil, tooDeep(t)
	}
	switch t.word() {
	case "not":
		p.take()
		inner, err := p.operand(depth + 1)
		return &Expr{Op: Not, Args: []*Expr{inner}}, err
	case "(":
		p.take()
		inner, err := p.expression(depth + 1)
		if err == nil && p.take().word() != ")" {
			err = t.errorf("this parenthesis is never closed")
		}
		return inner, err
	}
	if !slices.Contains(starters, t.word()) {
		return p.bareValue()
	}
	q := p.qualifiers()
	if p.last = q; q.kind == "" {
		return q.proto, nil
	}
	if q.side != Either && (q.kind == "proto" || q.kind == "flow") {
		return nil, t.errorf("%q has no source or destination", q.kind)
	}
	if p.peek(0).word() == "(" && q.kind != "proto" { // "port (80 or 443)"
		return p.operand(depth)
	}
	return p.term(q, p.take())
}

// bareValue reads a value that borrows the qualifiers of the term before it.
func (p *parser) bareValue() (*Expr, error) {
	t := p.take()
	if !isValue(t) {
		return nil, t.errorf("expected a term such as host, net, port, proto or node, but found %s", t)
	}
	hint := suggest(t.text, starters)
	if p.last.kind != "" {
		if e, err := p.term(p.last, t); err == nil || hint == "" {
			return e, err
		}
	}
	if _, err := netip.ParseAddr(t.text); err == nil {
		hint = fmt.Sprintf(`; did you mean "host %s"?`, t.text)
	} else if _, err := netip.ParsePrefix(t.text); err == nil {
		hint = fmt.Sprintf(`; did you mean "net %s"?`, t.text)
	} else if kind := p.kindOfName(t); kind != "" {
		hint = fmt.Sprintf(`; did you mean "%s %s"?`, kind, t.text)
	} else if hint == "" {
		hint = "; a term starts with host, net, port, portrange, proto, node, flow, src, dst, or a protocol such as tcp"
	}
	return nil, t.errorf("unknown word %s%s", t, hint)
}

// kindOfName returns the word that should come before a configured name.
func (p *parser) kindOfName(t token) string {
	for _, kind := range []string{"host", "port", "node"} {
		if _, err := p.values(kind, t); err == nil {
			return kind
		}
	}
	return ""
}

func isValue(t token) bool {
	return !t.isEnd() && !slices.Contains([]string{"(", ")", "and", "or", "not"}, t.word())
}

func (p *parser) qualifiers() qualifiers {
	var q qualifiers
	word := p.peek(0).word()
	if proto, ok := bareProto(word); ok {
		q.proto = &Expr{Op: Proto, Proto: proto}
	} else if word == "ip" {
		q.proto = &Expr{Op: Net, Net: netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	} else if word == "ip6" {
		q.proto = &Expr{Op: Net, Net: netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
	}
	if q.proto != nil {
		p.take()
	}
	if side := p.peek(0).word(); side == "src" || side == "dst" {
		p.take()
		q.side, q.kind = Src, "host"
		other := "dst"
		if side == "dst" {
			q.side, other = Dst, "src"
		}
		if joint := p.peek(0).word(); (joint == "and" || joint == "or") && p.peek(1).word() == other {
			p.take()
			p.take()
			q.side, q.both = Either, joint == "and"
		}
	}
	if slices.Contains(kinds, p.peek(0).word()) {
		q.kind = p.take().word()
	}
	return q
}

func (p *parser) term(q qualifiers, t token) (*Expr, error) {
	if !isValue(t) {
		return nil, t.errorf("%q needs a value, but found %s", q.kind, t)
	}
	choices, err := p.values(q.kind, t)
	if err != nil {
		return nil, err
	}
	on := func(side Side) *Expr {
		terms := make([]*Expr, len(choices))
		for i, choice := range choices {
			choice.Side = side
			terms[i] = &choice
		}
		return Any(terms...)
	}
	if q.both && q.kind != "proto" && q.kind != "flow" {
		return All(q.proto, on(Src), on(Dst)), nil
	}
	return All(q.proto, on(q.side)), nil
}
