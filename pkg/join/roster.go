package join

import "sync"

// Roster is the agents that have told this run of the server that they run with its CAs.
// Each asks again after the server starts, so nothing needs storing.
type Roster struct{ names sync.Map }

// Has tells whether the node is among them.
func (r *Roster) Has(node string) bool {
	_, found := r.names.Load(node)
	return found
}

func (r *Roster) set(node string, follows bool) {
	if follows {
		r.names.Store(node, true)
	} else {
		r.names.Delete(node)
	}
}
