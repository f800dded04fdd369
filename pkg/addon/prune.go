package addon

import (
	"fmt"
	"path"
	"strings"
	"time"

	"appliance/pkg/addon/cluster"
)

// pruner knows the objects that came from manifests, and decides which are to go.
type pruner struct {
	// seen are those that watches have told of.
	seen map[cluster.Key]cluster.Sighting
	// orphans has, for each that may go, the end of the first look that let it.
	orphans map[cluster.Key]time.Time

	// The rest follows from the plan.
	plan *plan
	// named has each goal's key with no namespace.
	named map[cluster.Key]bool
	// doubtful says, of a file or all below a path, why its objects are unknown.
	doubtful map[cluster.Origin]string
	// mentioned has, by an object's name, an unread addon that may hold it.
	mentioned map[string]cluster.Origin
	// busy is a file that is being written.
	busy string
	// namespaces and groups are those that goals need, and no goal defines.
	namespaces, groups map[string]bool
}

func newPruner() pruner {
	return pruner{seen: map[cluster.Key]cluster.Sighting{}, orphans: map[cluster.Key]time.Time{}}
}

func (p *pruner) follow(plan *plan) {
	*p = pruner{
		seen: p.seen, orphans: p.orphans, plan: plan,
		named: map[cluster.Key]bool{}, doubtful: map[cluster.Origin]string{}, mentioned: map[string]cluster.Origin{},
		namespaces: map[string]bool{}, groups: map[string]bool{},
	}
	for _, g := range plan.goals {
		p.named[cluster.Key{GroupKind: g.Key.GroupKind, Name: g.Key.Name}] = true
		p.namespaces[g.Key.Namespace] = true
		p.groups[g.Key.Group] = p.groups[g.Key.Group] || !g.NewKind
	}
	for _, a := range plan.addons {
		for _, name := range a.mentions {
			p.mentioned[name] = a.Origin
		}
		switch {
		case a.unread:
			p.doubtful[a.Origin] = "its file can't be read"
		case a.Source == plan.directory && len(a.objects) == 0:
			p.doubtful[a.Origin] = keptByEmptyFile
		}
		if a.busy && a.Source == plan.directory {
			p.busy = a.File
		}
	}
}

const (
	keptByEmptyFile        = "its file is empty; remove the file to delete it"
	keptByMissingDirectory = "the addons directory can't be read"
)

func (p *pruner) see(s cluster.Sighting) {
	if s.Origin == (cluster.Origin{}) {
		delete(p.seen, s.Key)
	} else {
		p.seen[s.Key] = s
	}
}

// isWanted doesn't rely on the scope that the plan presumes of a kind.
func (p *pruner) isWanted(key cluster.Key) bool {
	bare := cluster.Key{GroupKind: key.GroupKind, Name: key.Name}
	return p.plan.byKey[key] != nil || p.plan.byKey[bare] != nil || key == bare && p.named[bare]
}

// whyKept says why an object that no manifest holds must stay, if it must.
func (p *pruner) whyKept(s cluster.Sighting) string {
	source := s.Origin.Source
	switch {
	case s.Kept != "":
		return s.Kept
	case source == cluster.BuiltIn || source == p.plan.tokens:
	case p.plan.directory == "":
		return keptByMissingDirectory
	case source != p.plan.directory:
		return "it was made from another directory, or by another server"
	case p.busy != "":
		return p.busy + " is being written, and may hold it"
	}
	for file := s.Origin.File; file != "." && file != "/"; file = path.Dir(file) {
		if why := p.doubtful[cluster.Origin{Source: source, File: file}]; why != "" {
			return why
		}
	}
	if file, mentioned := p.mentioned[s.Key.Name]; mentioned && file.Source == source {
		return fmt.Sprintf("%s has a mistake, and may hold it", file.File)
	}
	if _, group, _ := strings.Cut(s.Key.Name, "."); s.Key.GroupKind == cluster.DefinitionKind && p.groups[group] ||
		s.Key.GroupKind == cluster.NamespaceKind && p.namespaces[s.Key.Name] {
		return "other addons' objects would go with it"
	}
	return ""
}

// consider tells whether an object may go, now or after another look.
func (p *pruner) consider(key cluster.Key) bool {
	if s, seen := p.seen[key]; !seen || p.isWanted(key) || p.whyKept(s) != "" {
		delete(p.orphans, key)
		return false
	}
	if _, known := p.orphans[key]; !known {
		p.orphans[key] = p.plan.ended
	}
	return true
}

// isDue tells whether two looks, a grace apart, have let an object go.
func (p *pruner) isDue(key cluster.Key) bool {
	since, orphan := p.orphans[key]
	return orphan && p.plan.began.Sub(since) >= grace
}

func (m *Manager) considerPruning(key cluster.Key) {
	orphan := !m.opts.Disabled && m.first == stageBuiltIn && m.pruner.consider(key)
	it := m.queue.items[key]
	switch {
	case m.pruner.isDue(key):
		s := m.pruner.seen[key]
		g := goal{Want: cluster.Want{Key: key, Version: s.Version, Origin: s.Origin}, stage: stageOrdinary, remove: true}
		// What keeps this server from leading must be able to go.
		if classOf(s.Origin.File) != Ordinary {
			g.stage = stageBootstrap
		}
		m.queue.put(g)
		// No stage waits for it.
		m.queue.items[key].tried = true
	case orphan:
		signal(m.sources.again)
	case it != nil && it.remove && m.plan.byKey[key] == nil:
		m.queue.drop(it)
	}
}
