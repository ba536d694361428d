package explain

import "mcp-gateway/internal/base/identity"

func (noLogin) Recheck(caller *identity.Caller) (*identity.Caller, error) { return caller, nil }
