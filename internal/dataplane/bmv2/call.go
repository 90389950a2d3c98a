package bmv2

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/thrift/lib/go/thrift"
)

// record is a Thrift struct, or a call's arguments. Its fields are numbered
// from 1, and those that are nil are left out.
type record []any

// list is a Thrift list of one type.
type list struct {
	of    thrift.TType
	items []any
}

func typeOf(value any) thrift.TType {
	switch value.(type) {
	case bool:
		return thrift.BOOL
	case int32:
		return thrift.I32
	case int64:
		return thrift.I64
	case string:
		return thrift.STRING
	case list:
		return thrift.LIST
	}
	return thrift.STRUCT
}

func write(ctx context.Context, p thrift.TProtocol, value any) error {
	switch v := value.(type) {
	case bool:
		return p.WriteBool(ctx, v)
	case int32:
		return p.WriteI32(ctx, v)
	case int64:
		return p.WriteI64(ctx, v)
	case string:
		return p.WriteString(ctx, v)
	case list:
		err := p.WriteListBegin(ctx, v.of, len(v.items))
		for _, item := range v.items {
			err = errors.Join(err, write(ctx, p, item))
		}
		return errors.Join(err, p.WriteListEnd(ctx))
	case record:
		return v.Write(ctx, p)
	}
	return fmt.Errorf("%T has no Thrift type", value)
}

// Write and Read make a record a [thrift.TStruct].
func (r *record) Write(ctx context.Context, p thrift.TProtocol) error {
	err := p.WriteStructBegin(ctx, "")
	for i, value := range *r {
		if value != nil {
			err = errors.Join(err, p.WriteFieldBegin(ctx, "", typeOf(value), int16(i+1)), write(ctx, p, value), p.WriteFieldEnd(ctx))
		}
	}
	return errors.Join(err, p.WriteFieldStop(ctx), p.WriteStructEnd(ctx))
}

// Read keeps numbers and records, which is all that our calls return. Index 0
// is then a call's result, and index 1 its exception.
func (r *record) Read(ctx context.Context, p thrift.TProtocol) error {
	return r.read(ctx, p, true)
}

func (r *record) read(ctx context.Context, p thrift.TProtocol, outermost bool) error {
	*r = make(record, 2)
	if _, err := p.ReadStructBegin(ctx); err != nil {
		return err
	}
	for {
		_, kind, id, err := p.ReadFieldBegin(ctx)
		switch kept := id == 0 || id == 1; {
		case err != nil:
			return err
		case kind == thrift.STOP:
			return p.ReadStructEnd(ctx)
		case kept && kind == thrift.I32:
			(*r)[id], err = p.ReadI32(ctx)
		case kept && kind == thrift.STRUCT && outermost:
			var inner record
			err = inner.read(ctx, p, false)
			(*r)[id] = inner
		default:
			err = p.Skip(ctx, kind)
		}
		if err = errors.Join(err, p.ReadFieldEnd(ctx)); err != nil {
			return err
		}
	}
}

// refusals has words for the codes of the switch's table errors that a user can mend.
var refusals = map[int32]string{
	1: "the table is full", 7: "its program has no such table", 8: "its program has no such action",
	17: "the entry is there already", 18: "the table has other keys", 26: "the action has other parameters",
}

// call returns a call's result if that is a number.
func call(service *thrift.TStandardClient, method string, args ...any) (int32, error) {
	var result record
	if _, err := service.Call(context.Background(), method, new(record(args)), &result); err != nil {
		return 0, fmt.Errorf("the switch does not answer as psa_switch does: %w", err)
	}
	if exception, ok := result[1].(record); ok {
		code, _ := exception[1].(int32)
		if words, ok := refusals[code]; ok {
			return 0, errors.New("the switch says that " + words)
		}
		return 0, fmt.Errorf("the switch refuses %s with code %d", method, code)
	}
	n, _ := result[0].(int32)
	return n, nil
}
