package wire

// The skills extension, https://github.com/modelcontextprotocol/ext-skills. A skill is a
// directory of resources, and goes by the URI of its SKILL.md.
const (
	SkillsExtension = "io.modelcontextprotocol/skills"

	MethodListSkills    = "skills/list"
	MethodGetSkill      = "skills/get"
	MethodReadDirectory = "resources/directory/read"
)

// Skills describes skills/list. It is not among Lists, since few servers have it and no notification announces its changes.
func Skills() List { return List{MethodListSkills, "skills", "uri", MethodReadResource} }

// IsAboutSkills reports whether method is one of the extension's.
func IsAboutSkills(method string) bool {
	return method == MethodListSkills || method == MethodGetSkill || method == MethodReadDirectory
}

// ListsAndSkills returns every list whose entries name something that access rules judge.
func ListsAndSkills() [5]List {
	lists := Lists()
	return [...]List{lists[0], lists[1], lists[2], lists[3], Skills()}
}
