package config

import (
	"regexp"
	"slices"
	"strings"
)

// fileFlag matches one of upstream's flags that reads a file.
var fileFlag = regexp.MustCompile(`(?:^|,)[\s-]*[\w.-]*(?:file|config|key|certificate|authority)=(/[^,]*)`)

// NamedFiles are the paths of the files that the options have a role read.
func (c Config) NamedFiles() (paths []string) {
	written := []string{"write-kubeconfig", "audit-log-path"}
	all := c.tree().Content
	for i := 0; i < len(all); i += 2 {
		name, value := all[i].Value, all[i+1]
		if o, _ := findOption(name); o.kind == kindPath && strings.Contains(o.usage, "`file`") && value.Value != "" && !slices.Contains(written, name) {
			paths = append(paths, value.Value)
		}
		if !strings.HasSuffix(name, "-arg") {
			continue
		}
		for _, item := range value.Content {
			for _, flag := range fileFlag.FindAllStringSubmatch(item.Value, -1) {
				paths = append(paths, flag[1])
			}
		}
	}
	return paths
}

// mayBeSecret counts upstream's flags in, as any of them may hold one.
func mayBeSecret(option string) bool {
	return option == "token" || option == secretKeyOption || strings.HasSuffix(option, "-arg")
}

// SecretFiles are the config file and the drop-ins that may hold a secret, and the files that hold nothing else.
// A secret counts even if a later file or a flag overrides it.
func (c Config) SecretFiles() (paths []string) {
	files := configFiles(DefaultFile, false, new(mistakes))
	if c.File != "" && c.File != DefaultFile {
		files = append(files, configFiles(c.File, false, new(mistakes))...)
	}
	for _, file := range files {
		var found mistakes
		applyFile(file, new(Default()), &found)
		if slices.ContainsFunc(found.mentions, func(m mention) bool { return mayBeSecret(m.option) }) {
			paths = append(paths, file)
		}
	}
	paths = append(paths, c.TokenFile, c.ServerTokenFile, c.TokenAuthFile, c.Snapshots.PassphraseFile)
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}
