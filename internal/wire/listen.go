package wire

import "slices"

const (
	filterResources = "resourceSubscriptions"
	filterTasks     = "taskIds"
)

// Filter is what a subscriptions/listen request asks to hear of.
type Filter struct {
	ToolsChanged, PromptsChanged, ResourcesChanged bool
	// Resources and Tasks are sorted, without repeats.
	Resources, Tasks []string
}

// FilterOf reads the filter of a listen request or of its acknowledgement.
func FilterOf(m *Message) Filter {
	v := m.Params.Get("notifications")
	return Filter{
		ToolsChanged:     v.Get("toolsListChanged").IsTrue(),
		PromptsChanged:   v.Get("promptsListChanged").IsTrue(),
		ResourcesChanged: v.Get("resourcesListChanged").IsTrue(),
		Resources:        sortedSet(v.Get(filterResources).Strings()),
		Tasks:            sortedSet(v.Get(filterTasks).Strings()),
	}
}

// Size is about the memory that the filter takes.
func (f Filter) Size() (bytes int) {
	for _, name := range slices.Concat(f.Resources, f.Tasks) {
		bytes += len(name) + 32
	}
	return bytes
}

// Value encodes the filter as params.notifications.
func (f Filter) Value() Value {
	filter := Object{}
	for key, wanted := range map[string]bool{
		"toolsListChanged": f.ToolsChanged, "promptsListChanged": f.PromptsChanged, "resourcesListChanged": f.ResourcesChanged,
	} {
		if wanted {
			filter[key] = Bool(true)
		}
	}
	for key, names := range map[string][]string{filterResources: f.Resources, filterTasks: f.Tasks} {
		if len(names) > 0 {
			filter[key] = StringArray(names)
		}
	}
	return filter.Value()
}

// IsEmpty reports whether the filter asks for nothing.
func (f Filter) IsEmpty() bool {
	return !f.ToolsChanged && !f.PromptsChanged && !f.ResourcesChanged && len(f.Resources)+len(f.Tasks) == 0
}

// Union returns what any of the filters asks for.
func (f Filter) Union(others ...Filter) Filter {
	f.Resources, f.Tasks = slices.Clone(f.Resources), slices.Clone(f.Tasks)
	for _, g := range others {
		f = Filter{
			f.ToolsChanged || g.ToolsChanged, f.PromptsChanged || g.PromptsChanged, f.ResourcesChanged || g.ResourcesChanged,
			append(f.Resources, g.Resources...), append(f.Tasks, g.Tasks...),
		}
	}
	f.Resources, f.Tasks = sortedSet(f.Resources), sortedSet(f.Tasks)
	return f
}

// Intersect returns what both filters ask for.
func (f Filter) Intersect(g Filter) Filter {
	common := func(a, b []string) []string {
		return slices.DeleteFunc(slices.Clone(a), func(name string) bool { return !contains(b, name) })
	}
	return Filter{
		f.ToolsChanged && g.ToolsChanged, f.PromptsChanged && g.PromptsChanged, f.ResourcesChanged && g.ResourcesChanged,
		common(f.Resources, g.Resources), common(f.Tasks, g.Tasks),
	}
}

// Admits reports whether the filter asks for a notification. To follow a resource
// is to follow its sub-resources too.
func (f Filter) Admits(m *Message) bool {
	switch m.Method {
	case NotifyToolsChanged:
		return f.ToolsChanged
	case NotifyPromptsChanged:
		return f.PromptsChanged
	case NotifyResourcesChanged:
		return f.ResourcesChanged
	case NotifyResourceUpdated:
		for uri := range Enclosing(m.Params.Get("uri").Str()) {
			if contains(f.Resources, uri) {
				return true
			}
		}
	case NotifyTask:
		return contains(f.Tasks, m.Params.Get("taskId").Str())
	}
	return false
}

// AllLists is the filter that asks for every list's changes.
func AllLists() Filter {
	return Filter{ToolsChanged: true, PromptsChanged: true, ResourcesChanged: true}
}

// Announce says that everything in the filter has changed, as it may have while no one was listening.
func (f Filter) Announce(notify func(*Message)) {
	for _, method := range [...]string{NotifyToolsChanged, NotifyPromptsChanged, NotifyResourcesChanged} {
		if m := NewRequest(nil, method, nil); f.Admits(m) {
			notify(m)
		}
	}
	for _, uri := range f.Resources {
		notify(NewRequest(nil, NotifyResourceUpdated, Object{"uri": String(uri)}.Value()))
	}
}

// Acknowledgement is the first message of the listen stream with id.
func (f Filter) Acknowledgement(id Value) *Message {
	return NewRequest(nil, NotifyAcknowledged, Object{"notifications": f.Value()}.Value()).ForSubscription(id)
}

// ForSubscription returns a notification tagged for the listen stream with id.
func (m *Message) ForSubscription(id Value) *Message {
	return m.With(id, "params", "_meta", MetaSubscription)
}

// NewListenResult is the result that ends the listen stream with id gracefully.
func NewListenResult(id Value) *Message {
	return NewResult(id, Object{"resultType": String("complete"), "_meta": Object{MetaSubscription: id}.Value()}.Value())
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func contains(set []string, name string) bool {
	_, found := slices.BinarySearch(set, name)
	return found
}
