package query

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
)

func mistake(param, format string, args ...any) error {
	return &ParamError{Param: param, Err: fmt.Errorf(format, args...)}
}

// parse checks the parameters, and reads those that many questions share.
func (a *asking) parse(q *Question) error {
	if err := a.check(q.Params); err != nil {
		return err
	}
	a.limit, a.points = a.number("limit", DefaultLimit), a.number("points", DefaultPoints)
	var err error
	if a.filter, err = filter.Parse(a.params.Get("filter"), a.names); err != nil {
		return &ParamError{Param: filterParam.Name, Err: err}
	}
	if err := a.parsePlace(); err != nil {
		return err
	}
	if err := a.parseRange(q.recent); err != nil {
		return err
	}
	return a.parseCursor()
}

func (a *asking) check(known []Param) error {
	var names []string
	for _, p := range known {
		names = append(names, p.Name)
		value := a.params.Get(p.Name)
		n, err := strconv.Atoi(value)
		switch {
		case len(a.params[p.Name]) > 1:
			return mistake(p.Name, "it is given more than once")
		case value == "" && p.Required:
			return mistake(p.Name, "it is required")
		case value == "":
		case p.Choices != nil && !slices.Contains(p.Choices, value):
			return mistake(p.Name, "%q is not one of %s", value, strings.Join(p.Choices, ", "))
		case p.Max > 0 && (err != nil || n < 1 || n > p.Max):
			return mistake(p.Name, "%q is not a whole number from 1 to %d", value, p.Max)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.params)) {
		if !slices.Contains(names, name) {
			return mistake(name, "there is no such parameter here, only %s", strings.Join(names, ", "))
		}
	}
	return nil
}

func (a *asking) number(name string, fallback int) int {
	if n, err := strconv.Atoi(a.params.Get(name)); err == nil {
		return n
	}
	return fallback
}

func (a *asking) given(name string) bool { return a.params.Get(name) != "" }

// admits reports whether a parameter is absent, or is the given value.
func (a *asking) admits(name, value string) bool {
	return !a.given(name) || a.params.Get(name) == value
}

func (a *asking) parsePlace() (err error) {
	a.place.Port = model.NoPort
	if a.place.Node, err = a.node("node"); err != nil {
		return err
	}
	if a.place.Next, err = a.node("next"); err != nil {
		return err
	}
	if !a.given("node") && a.given("port") {
		return mistake("node", `it is required with a node's port; for a TCP or UDP port, use the filter "port %s"`, a.params.Get("port"))
	}
	if !a.given("node") && a.given("next") {
		return mistake("node", "it is required with next")
	}
	if !a.given("port") {
		return nil
	}
	text := a.params.Get("port")
	if node := a.names.Node(a.place.Node); node != nil {
		for _, port := range node.Ports {
			if strings.EqualFold(port.Name, text) {
				a.place.Port = port.ID
				return nil
			}
		}
	}
	number, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return mistake("port", "%q is neither a number nor the name of one of that node's ports", text)
	}
	a.place.Port = uint32(number)
	return nil
}

func (a *asking) node(param string) (model.Node, error) {
	if !a.given(param) {
		return model.Node{}, nil
	}
	nodes, err := filter.Nodes(a.params.Get(param), a.names)
	if err != nil {
		return model.Node{}, &ParamError{Param: param, Err: err}
	}
	return nodes[0], nil
}

// objectives returns the configured objectives that the slo parameter admits.
func (a *asking) objectives() []model.Objective {
	var found []model.Objective
	var names []string
	for _, o := range a.names.Objectives {
		names = append(names, strconv.Quote(o.Name))
		if a.admits("slo", o.Name) {
			found = append(found, o)
		}
	}
	if a.given("slo") && found == nil {
		a.fail(mistake("slo", "no objective is named %q; the configuration has [%s]", a.params.Get("slo"), strings.Join(names, ", ")))
	}
	return found
}
