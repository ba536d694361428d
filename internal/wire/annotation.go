package wire

import (
	"errors"
	"fmt"
	"iter"
)

// CheckAnnotations says why a tool's inputSchema has an invalid x-mcp-header, if it has one. See
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#schema-extension.
func CheckAnnotations(schema Value) error {
	return annotations{}.check(schema, 0, true)
}

// annotations are the headers that a schema has named so far.
type annotations map[string]bool

// check walks a schema. reachable says that the path to it holds no keyword but "properties".
func (seen annotations) check(schema Value, depth int, reachable bool) error {
	if depth > maxSchemaDepth {
		return nil
	}
	for keyword, value := range schema.Members() {
		if keyword == "x-mcp-header" {
			if err := seen.add(value, schema.Get("type"), reachable && depth > 0); err != nil {
				return fmt.Errorf("x-mcp-header %s %w", Clip(string(value)), err)
			}
		}
		for inner := range subschemas(keyword, value) {
			if err := seen.check(inner, depth+1, reachable && keyword == "properties"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (seen annotations) add(name, schemaType Value, reachable bool) error {
	header, ok := ParamHeader(name.Str())
	switch {
	case !ok:
		return errors.New("is not a header's name")
	case !reachable:
		return errors.New("is not on a property that a chain of properties leads to")
	case !isPrimitiveType(schemaType):
		return errors.New("is on a property that is no string, integer or boolean")
	case seen[header]:
		return errors.New("is used twice")
	}
	seen[header] = true
	return nil
}

// subschemas yields the schemas in a keyword's value. Others, such as default, hold data.
func subschemas(keyword string, value Value) iter.Seq[Value] {
	return func(yield func(Value) bool) {
		switch keyword {
		case "properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions":
			value.walk(func(m member) bool { return yield(m.value) })
		case "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "items", "prefixItems", "additionalItems", "unevaluatedItems",
			"contains", "additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema":
			if value.IsObject() {
				yield(value)
			} else {
				value.Elements()(yield)
			}
		}
	}
}
