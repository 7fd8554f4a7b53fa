package python

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
)

const versionsProbe = `
import importlib.metadata, json, sys
sys.path.remove("") if "" in sys.path else None
found = {}
for name in sys.argv[1:]:
    try:
        found[name] = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        pass
print("\n" + json.dumps(found))
`

// Versions has those of the packages that Find's interpreter has installed. A machine with no Python has none.
func Versions(ctx context.Context, named string, packages []string) (map[string]string, error) {
	chosen, found := cmp.Or(named, os.Getenv(Setting)), map[string]string{}
	command := cmp.Or(chosen, defaultCommand)
	output, err := exec.CommandContext(ctx, command, append([]string{"-c", versionsProbe}, packages...)...).Output()
	if chosen == "" && errors.Is(err, exec.ErrNotFound) {
		return found, nil
	}
	if err != nil || json.Unmarshal(lastLine(output), &found) != nil {
		return nil, fmt.Errorf("--peer needs Python, and %s is not a working Python 3\n%s", command, choose)
	}
	return found, nil
}
