package api

import (
	"errors"
	"net/http"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/query"
)

// Problem is the body of every answer that is not a success.
type Problem struct {
	// What is wrong, for a person to read.
	Message string `json:"error"`
	// The parameter at fault, if one is.
	Param string `json:"param,omitempty"`
	// Where in the filter the mistake is, counting characters from 1.
	Column int `json:"column,omitempty"`
}

func (p *Problem) Error() string { return p.Message }

func problemOf(mistake *query.ParamError) *Problem {
	p := &Problem{Message: mistake.Error(), Param: mistake.Param}
	if inFilter, ok := errors.AsType[*filter.Error](mistake); ok {
		p.Column = inFilter.Column
	}
	return p
}

func writeProblem(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, &Problem{Message: message})
}
