package process

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// inherited names the variables that programs need in order to run at all, and
// that hold no secret. Those of another system are simply not set.
const inherited = `HOME LANG LC_ALL LC_CTYPE LOGNAME PATH SHELL TERM TMPDIR TZ USER
	XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_RUNTIME_DIR
	NODE_EXTRA_CA_CERTS SSL_CERT_DIR SSL_CERT_FILE
	APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA
	PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE WINDIR`

// environment puts extra last, where os/exec lets it win.
func environment(extra map[string]string) []string {
	env := []string{} // nil would mean all of the gateway's
	for name := range strings.FieldsSeq(inherited) {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		env = append(env, name+"="+extra[name])
	}
	return env
}

// locate looks for a bare command on the PATH that it will run with, as a shell would.
func locate(command string, env map[string]string) string {
	if filepath.Base(command) != command {
		return command
	}
	for name, value := range env {
		if !strings.EqualFold(name, "PATH") {
			continue
		}
		for _, dir := range filepath.SplitList(value) {
			if path, err := exec.LookPath(filepath.Join(dir, command)); err == nil && filepath.IsAbs(path) {
				return path
			}
		}
	}
	return command
}
