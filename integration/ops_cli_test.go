package integration

import (
	"encoding/json"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

func TestOpsCompletionForBash(t *testing.T) {
	for line, want := range map[string]string{"c": "check completion", "serve --l": "--log-format --log-level",
		"serve --log-format ''": "text json", "completion z": "zsh", "check --config ''": ""} {
		text, err := exec.Command("bash", "-c", `source <("$0" completion bash); COMP_WORDS=(sluice `+line+`)
			COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _sluice; echo "${COMPREPLY[@]}"`, stack.Sluice).CombinedOutput()
		require.NoError(t, err, string(text))
		require.Equal(t, want+"\n", string(text))
	}
}

func TestOpsLogsAsJSON(t *testing.T) {
	s := configure(t)
	p, err := services.Start(s.Command("serve", "--log-format", "json"), s.Dir, services.Accepts(s.Addresses["admin"]))
	require.NoError(t, err)
	p.Signal(syscall.SIGTERM)
	require.Zero(t, p.Wait())
	require.Contains(t, p.Log(), `"msg":"draining"`)
	for line := range strings.Lines(p.Log()) {
		require.True(t, json.Valid([]byte(line)), line)
	}
}
