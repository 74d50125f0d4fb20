package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice/integration/services"
)

// patience only keeps a failure from hanging.
const patience = 2 * time.Minute

var trouble = regexp.MustCompile("msg=panic|DATA RACE")

var (
	stack *services.Stack
	// gateway runs stack.Config. A test that changes the configuration or a secret starts its own.
	gateway *services.Sluice
	// extraServices start what only the tagged tests use.
	extraServices []func() (stop func(), err error)
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) (err error) {
	if stack, err = services.StartStack(func(step string) { log.Print(step) }); err != nil {
		return err
	}
	defer stack.Stop()
	if gateway, err = stack.ConfigureSluice(filepath.Join(stack.Dir, "gateway"), stack.Config()); err != nil {
		return err
	}
	if err := gateway.Start(); err != nil {
		return err
	}
	defer gateway.Stop()
	mysqlRoutes = []mysqlRoute{{"MySQL", stack.MySQL, gateway.Addresses["mysql"]}}
	for _, start := range extraServices {
		stop, err := start()
		if err != nil {
			return err
		}
		defer stop()
	}
	if m.Run() != 0 {
		return errors.New("tests failed")
	}
	if code := gateway.Drain(); code != 0 || trouble.MatchString(gateway.Log()) {
		return fmt.Errorf("the gateway ended with %d:\n%s", code, gateway.Log())
	}
	return nil
}

// configure writes stack.Config with each pair of old and new text replaced.
func configure(t *testing.T, replacements ...string) *services.Sluice {
	t.Helper()
	config := stack.Config()
	for i := 0; i < len(replacements); i += 2 {
		require.Contains(t, config, replacements[i])
		config = strings.Replace(config, replacements[i], replacements[i+1], 1)
	}
	s, err := stack.ConfigureSluice(t.TempDir(), config)
	require.NoError(t, err)
	return s
}

// serve starts a gateway of the test's own.
func serve(t *testing.T, replacements ...string) *services.Sluice {
	t.Helper()
	s := configure(t, replacements...)
	require.NoError(t, s.Start())
	t.Cleanup(func() {
		s.Drain()
		require.NotRegexp(t, trouble, s.Log())
		if t.Failed() {
			t.Log(s.Log())
		}
	})
	return s
}

// A login is how to reach a server.
type login struct{ address, user, password string }

func as(user, address string) login { return login{address, user, services.Password} }

// direct is the account that the gateway's users share.
func direct(address string) login { return login{address, "etl", services.ETLPassword} }

func (l login) port() string { return services.Port(l.address) }

// output runs a program and returns all that it printed.
func output(stdin string, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin = strings.NewReader(stdin)
	text, err := cmd.CombinedOutput()
	return string(text), err
}

// A reply is an HTTP response, read to its end.
type reply struct {
	status int
	header http.Header
	body   string
	// cut means that the body ended early.
	cut bool
}

var plainClient = &http.Client{Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Second}}

func (l login) request(params string, body io.Reader, headers ...string) (reply, error) {
	request, err := http.NewRequest(http.MethodPost, "http://"+l.address+"/?"+params, body)
	if err != nil {
		return reply{}, err
	}
	request.SetBasicAuth(l.user, l.password)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := plainClient.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(text), err != nil}, nil
}

func (l login) post(t *testing.T, params, body string, headers ...string) reply {
	t.Helper()
	r, err := l.request(params, strings.NewReader(body), headers...)
	require.NoError(t, err)
	return r
}

// run sends a statement over HTTP that must succeed, and returns its output.
func (l login) run(t *testing.T, sql string) string {
	t.Helper()
	r := l.post(t, "", sql)
	require.Equal(t, http.StatusOK, r.status, "%s\n%s", sql, r.body)
	require.False(t, r.cut, r.body)
	return r.body
}

// refused sends a statement over HTTP that Sluice must refuse in these words.
func (l login) refused(t *testing.T, sql string, words ...string) {
	t.Helper()
	r := l.post(t, "", sql)
	for _, word := range append(words, "Sluice: ") {
		require.Contains(t, r.body, word, sql)
	}
	require.GreaterOrEqual(t, r.status, 400)
}

func query(sql string) string { return "query=" + url.QueryEscape(sql) }

// onNode runs a statement on a ClickHouse node, with no gateway.
func onNode(t *testing.T, node int, sql string) string {
	t.Helper()
	text, err := stack.ClickHouse[node].Query(sql)
	require.NoError(t, err, sql)
	return text
}

// eventually waits for something that happens in the background.
func eventually(t *testing.T, what string, happened func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !happened(); time.Sleep(50 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "never happened: %s", what)
	}
}

// statements returns those of a file in testdata, which empty lines separate.
func statements(t *testing.T, name string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return strings.Split(strings.TrimSpace(string(text)), "\n\n")
}

// object returns the URL of an object in the test bucket.
func object(key string) string { return stack.S3.URL + "/" + services.Bucket + "/" + key }
