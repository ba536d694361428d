package hook

import (
	"bytes"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"mcp-gateway/internal/wire"
	"mcp-gateway/upstream"
)

// Question is what a service is asked about.
type Question struct {
	// Request gives the caller, the endpoint and the limits. It need not be the call itself, since a later request may fetch the result.
	Request      *upstream.Request
	Method, Name string
	Args         wire.Value
	// ArgsOmitted says that the call had arguments, which are no longer known.
	ArgsOmitted bool
	// Result is nil before the call.
	Result wire.Value
	// Part is set if Result stands for something else that the server has said, such as an error.
	Part string
}

func (q *Question) phase() string {
	if q.Result == nil {
		return "call"
	}
	return "result"
}

func (q *Question) takesArguments() bool {
	return wire.NameKey(q.Method) == "name" || q.Args.IsObject()
}

// resource follows the default mappings of AuthZEN's binding for MCP.
func (q *Question) resource() wire.Value {
	kind, id := "mcp_server", q.Request.Endpoint
	switch key := wire.NameKey(q.Method); {
	case q.Method == wire.MethodCallTool:
		kind, id = "tool", q.Name
	case q.Method == wire.MethodGetPrompt:
		kind, id = "prompt", q.Name
	case key == "uri":
		kind, id = "resource", q.Name
	case key == "taskId":
		kind, id = "task", q.Name
	}
	return wire.Object{"type": wire.String(kind), "id": wire.String(id)}.Value()
}

// encode returns the request's body in pieces, so that arguments and results are not copied.
func (q *Question) encode(opa bool) [][]byte {
	caller := q.Request.Caller
	subject := wire.Object{"type": wire.String("identity"), "id": wire.String(caller.Subject), "properties": caller.Claims.Or(wire.EmptyObject())}
	if caller.IsAnonymous() {
		subject["type"], subject["id"] = wire.String("anonymous"), wire.String("anonymous")
	}
	context := wire.Object{"phase": wire.String(q.phase()), "endpoint": wire.String(q.Request.Endpoint)}
	if len(caller.Scopes) > 0 {
		context["scopes"] = wire.StringArray(caller.Scopes)
	}
	if q.Part != "" {
		context["part"] = wire.String(q.Part)
	}
	if q.ArgsOmitted {
		context["arguments_omitted"] = wire.Bool(true)
	}
	action := wire.Object{"name": wire.String(q.Method)}
	head := wire.Object{"subject": subject.Value(), "action": action.Value(), "resource": q.resource()}.Value().With(context.Value(), "context")

	const closing = "}}" // of the context, which comes last, and of the request
	pieces := [][]byte{head[:len(head)-len(closing)]}
	if q.takesArguments() && !q.ArgsOmitted {
		pieces = append(pieces, []byte(`,"arguments":`), q.Args.Or(wire.EmptyObject()))
	}
	if q.Result != nil {
		pieces = append(pieces, []byte(`,"result":`), q.Result)
	}
	if opa {
		return append(append([][]byte{[]byte(`{"input":`)}, pieces...), []byte(closing+"}"))
	}
	return append(pieces, []byte(closing))
}

// Verdict is a service's answer.
type Verdict struct {
	Allowed bool
	// Reason is the service's own text, and may quote what it was shown.
	Reason string
	// Replacement, if set, is the object to use for the arguments or, in the result phase, for the result.
	Replacement wire.Value
}

func (v Verdict) outcome() string {
	switch {
	case !v.Allowed:
		return "deny"
	case v.Replacement != nil:
		return "edit"
	}
	return "allow"
}

func readVerdict(body []byte, opa bool, q *Question) (Verdict, error) {
	answer := wire.Value(bytes.TrimSpace(body))
	if !answer.IsObject() || !jsontext.Value(answer).IsValid() {
		return Verdict{}, errors.New("its answer is not one JSON object, in UTF-8 and with no key twice")
	}
	decision := answer.Get("decision")
	if opa {
		// OPA leaves the result out when no rule holds. That is a decision, which on_error must not overturn.
		if answer = answer.Get("result"); answer == nil {
			return Verdict{Reason: "the policy is undefined for it"}, nil
		}
		decision = answer.Get("decision").Or(answer)
	}
	context := answer.Get("context")
	switch string(decision) {
	case "false":
		return Verdict{Reason: context.Get("reason").Str()}, nil
	case "true":
	default:
		return Verdict{}, errors.New("its answer has no decision of true or false")
	}
	key, current := "result", q.Result
	if q.Result == nil {
		key, current = "arguments", q.Args
	}
	switch replacement := context.Get(key); {
	case replacement.IsNothing(), bytes.Equal(replacement, current):
		return Verdict{Allowed: true}, nil
	case !replacement.IsObject():
		return Verdict{}, errors.New("context." + key + " in its answer is not an object")
	case q.Result == nil && !q.takesArguments():
		return Verdict{}, errors.New("its answer has arguments for a method that takes none")
	default:
		return Verdict{Allowed: true, Replacement: replacement}, nil
	}
}
