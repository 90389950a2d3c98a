package api

import (
	"bytes"
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

var update = flag.Bool("update", false, "rewrite openapi.json")

type object = map[string]any

// describer writes the OpenAPI description from the result types, taking its
// prose from their comments and its enumerations from their constants.
type describer struct {
	comments map[string]string   // by "package.Type" and "package.Type.Field"
	enums    map[string][]string // by "package.Type"
	schemas  object
	types    map[string]reflect.Type
}

func (d *describer) read(t *testing.T, pkg string) {
	files, _ := filepath.Glob(filepath.Join("..", pkg, "*.go"))
	prose := func(c *ast.CommentGroup) string { return strings.Join(strings.Fields(c.Text()), " ") }
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			group, ok := decl.(*ast.GenDecl)
			if !ok || strings.HasSuffix(name, "_test.go") {
				continue
			}
			for _, spec := range group.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					key := pkg + "." + spec.Name.Name
					d.comments[key] = prose(group.Doc)
					if s, ok := spec.Type.(*ast.StructType); ok {
						for _, field := range s.Fields.List {
							for _, name := range field.Names {
								d.comments[key+"."+name.Name] = prose(field.Doc)
							}
						}
					}
				case *ast.ValueSpec:
					if kind, ok := spec.Type.(*ast.Ident); ok && group.Tok == token.CONST {
						if literal, ok := spec.Values[0].(*ast.BasicLit); ok && literal.Kind == token.STRING {
							value, _ := strconv.Unquote(literal.Value)
							d.enums[pkg+"."+kind.Name] = append(d.enums[pkg+"."+kind.Name], value)
						}
					}
				}
			}
		}
	}
}

func (d *describer) schema(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[model.Time]():
		return object{"type": "string", "format": "date-time"}
	case reflect.TypeFor[time.Duration]():
		return object{"type": "integer", "format": "int64"}
	case reflect.TypeFor[query.Series]():
		return d.named(t, func() object { return object{"type": "array", "items": object{"type": "number", "nullable": true}} })
	}
	switch t.Kind() {
	case reflect.Pointer:
		return d.schema(t.Elem())
	case reflect.Slice:
		return object{"type": "array", "items": d.schema(t.Elem())}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": d.schema(t.Elem())}
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Float64:
		return object{"type": "number"}
	case reflect.String:
		if values := d.enums[t.String()]; values != nil {
			return d.named(t, func() object { return object{"type": "string", "enum": values} })
		}
		return object{"type": "string"}
	case reflect.Struct:
		return d.named(t, func() object {
			s := object{"type": "object", "properties": object{}}
			d.fields(t, s)
			return s
		})
	}
	return object{"type": "integer"}
}

func (d *describer) named(t reflect.Type, build func() object) object {
	if known := d.types[t.Name()]; known == nil {
		d.types[t.Name()] = t
		s := build()
		s["description"] = d.comments[t.String()]
		d.schemas[t.Name()] = s
	} else if known != t {
		panic("two types are named " + t.Name())
	}
	return object{"$ref": "#/components/schemas/" + t.Name()}
}

func (d *describer) fields(t reflect.Type, into object) {
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "":
			d.fields(field.Type, into)
		case field.IsExported() && name != "-":
			s := d.schema(field.Type)
			if text := d.comments[t.String()+"."+field.Name]; text != "" && s["$ref"] != nil {
				s = object{"allOf": []any{s}, "description": text}
			} else if text != "" {
				s["description"] = text
			}
			into["properties"].(object)[name] = s
			if options == "" {
				required, _ := into["required"].([]string)
				into["required"] = append(required, name)
			}
		}
	}
}

func (d *describer) body(about string, t reflect.Type) object {
	return object{"description": about, "content": object{"application/json": object{"schema": d.schema(t)}}}
}

func operation(id, summary string, success object) object {
	return object{"operationId": id, "summary": summary,
		"responses": object{"200": success, "default": object{"$ref": "#/components/responses/Problem"}}}
}

func public(op object) object {
	op["security"] = []any{}
	return op
}

func text(kind, about string) object {
	return object{"description": about, "content": object{kind: object{"schema": object{"type": "string"}}}}
}

func (d *describer) question(q query.Question) object {
	id := strings.NewReplacer("s/{id}", "", "/", "_").Replace(q.Path)
	op := operation(id, q.Summary, d.body("The answer.", q.Result))
	var params []any
	for _, p := range q.Params {
		schema, in := object{"type": "string"}, "query"
		if p.Choices != nil {
			schema["enum"] = p.Choices
		} else if p.Max > 0 {
			schema = object{"type": "integer", "minimum": 1, "maximum": p.Max}
		}
		if strings.Contains(q.Path, "{"+p.Name+"}") {
			in = "path"
		}
		params = append(params, object{"name": p.Name, "in": in, "required": p.Required, "description": p.About, "schema": schema})
	}
	op["parameters"] = params
	return object{"get": op}
}

func describe(t *testing.T) []byte {
	d := &describer{comments: map[string]string{}, enums: map[string][]string{}, schemas: object{}, types: map[string]reflect.Type{}}
	for _, pkg := range []string{"model", "query", "api"} {
		d.read(t, pkg)
	}
	d.schema(reflect.TypeFor[Tick]())
	session := d.body("The session.", reflect.TypeFor[Session]())
	signIn := public(operation("sign_in", "Trade the token for a cookie that lasts 7 days.", session))
	signIn["requestBody"] = d.body("The token.", reflect.TypeFor[SignIn]())
	ready := public(operation("ready", "Whether the collector is taking reports.", text("text/plain", "It is.")))
	ready["responses"].(object)["503"] = text("text/plain", "Why it is not.")
	paths := object{
		Prefix + "session": object{
			"get":    public(operation("session", "Whether a sign-in is needed.", session)),
			"post":   signIn,
			"delete": public(operation("sign_out", "Clear the cookie.", session)),
		},
		Prefix + "stream": object{"get": operation("stream", "Live events.", text("text/event-stream",
			"Server-sent events with JSON data. `tick` (a Tick) comes every second. `incident` (an Incident) comes when one opens, changes or closes. "+
				"`reset` ends the stream of a client that fell 256 events behind, or of a server that is stopping. Nothing is replayed: ask for the incidents after each connect."))},
		Prefix + "openapi.json": object{"get": public(operation("openapi", "This description.",
			object{"description": "OpenAPI 3.0.", "content": object{"application/json": object{"schema": object{"type": "object"}}}}))},
		"/metrics": object{"get": operation("metrics", "Metrics for Prometheus.", text("text/plain", "The text format."))},
		"/healthz": object{"get": public(operation("health", "Whether the process answers.", text("text/plain", "It does.")))},
		"/readyz":  object{"get": ready},
	}
	run, result := d.body("The run.", reflect.TypeFor[ProbeRun]()), d.body("The result.", reflect.TypeFor[model.ProbeResult]())
	copies, record := operation("probe_copies", "The nodes' copies of a run's probes.", run),
		operation("probe_result", "Keep a result as an event, and add it to its incident's evidence.", result)
	copies["parameters"], record["requestBody"] = []any{
		object{"name": "id", "in": "path", "required": true, "schema": object{"type": "string"}},
		object{"name": "skip", "in": "query", "description": "How many copies to leave out.", "schema": object{"type": "integer", "minimum": 0}},
	}, result
	paths[Prefix+"probes"] = object{"post": operation("probe_run", "Begin to keep the copies of a run of probes. This sends none.", run)}
	paths[Prefix+"probes/{id}"], paths[Prefix+"probes/results"] = object{"get": copies}, object{"post": record}
	for _, q := range query.Questions {
		paths[Prefix+q.Path] = d.question(q)
	}
	problem := d.body("400: a mistake in the request. 401: the token is missing or wrong. 403: the Host or origin is refused. "+
		"404: no such incident or route. 500: history could not be read. 503: too busy.", reflect.TypeFor[Problem]())
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	if err := encoder.Encode(object{
		"openapi": "3.0.3",
		"info": object{"title": "hopsight", "version": "1", "description": "Times are RFC 3339 in UTC; a capture with no wall clock counts from 1970. " +
			"Fields that end in _ns are nanoseconds, rates are bit/s, and shares run from 0 to 1. An unknown parameter is an error. " +
			"Later releases may add routes, fields and values, so ignore those that you do not know."},
		"security": []any{object{}, object{"token": []any{}}, object{"cookie": []any{}}},
		"paths":    paths,
		"components": object{"schemas": d.schemas, "responses": object{"Problem": problem}, "securitySchemes": object{
			"token":  object{"type": "http", "scheme": "bearer"},
			"cookie": object{"type": "apiKey", "in": "cookie", "name": cookieName},
		}},
	}); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// shape leaves out the prose, so that rewording a comment fails no test.
func shape(t *testing.T, description []byte) any {
	var v any
	if err := json.Unmarshal(description, &v); err != nil {
		t.Fatal(err)
	}
	var strip func(any) any
	strip = func(v any) any {
		if o, ok := v.(object); ok {
			if wrapped, ok := o["allOf"].([]any); ok {
				return wrapped[0]
			}
			delete(o, "description")
			for key := range o {
				o[key] = strip(o[key])
			}
		}
		return v
	}
	return strip(v)
}

func TestDescriptionIsCurrent(t *testing.T) {
	want := describe(t)
	if *update {
		if err := os.WriteFile("openapi.json", want, 0o600); err != nil {
			t.Fatal(err)
		}
	} else if !reflect.DeepEqual(shape(t, want), shape(t, OpenAPI)) {
		t.Error("openapi.json is stale: run go test ./internal/api -run TestDescriptionIsCurrent -update")
	}
}
