package merge

import "mcp-gateway/internal/wire"

// kind is something that a merge asks of all its members.
type kind uint8

// The lists come first, in the order of wire.ListsAndSkills.
const (
	tools kind = iota
	prompts
	resources
	templates
	skills
	discovery
	kinds
)

func kindOf(method string) (k kind, isList bool) {
	for k := range discovery {
		if k.list().Method == method {
			return k, true
		}
	}
	return 0, false
}

func (k kind) list() wire.List {
	if k == discovery {
		return wire.List{Method: wire.MethodDiscover}
	}
	return wire.ListsAndSkills()[k]
}

// capability is what a member declares if it has the list.
func (k kind) capability() string {
	if k == skills {
		return wire.SkillsExtension
	}
	return k.list().Capability()
}

// isNamed reports whether the kind's entries get their member's prefix.
func (k kind) isNamed() bool { return k == tools || k == prompts }

func (k kind) noun() string {
	return [...]string{"tool", "prompt", "resource", "template", "skill"}[k]
}
