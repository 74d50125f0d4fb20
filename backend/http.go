package backend

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"sluice/credentials"
	"sluice/protocol/chhttp"
	"sluice/protocol/wire"
)

// DialHTTP connects to the first of the addresses that answers.
func (b *Backend) DialHTTP(ctx context.Context, addresses []string) (*chhttp.Server, error) {
	s := &chhttp.Server{}
	err := b.dial(ctx, addresses, func(conn *wire.Conn, address string) error {
		s.Conn, s.Address = conn, address
		return b.startTLS(conn, address)
	}, func(error) bool { return false })
	if err != nil {
		return nil, err
	}
	return s, nil
}

// QueryHTTP runs a small statement of Sluice's own under account, on a
// connection of its own, and returns the first line of its output.
func (b *Backend) QueryHTTP(ctx context.Context, address string, account credentials.Account, params url.Values, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, b.urlOf(address, "", params), strings.NewReader(sql))
	if err != nil {
		return "", err
	}
	request.SetBasicAuth(account.Username, account.Password)
	response, err := b.roundTrip(request)
	if err != nil {
		return "", b.unreachable(address + ": " + err.Error())
	}
	defer response.Body.Close()
	output, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	line, _, _ := strings.Cut(string(output), "\n")
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("backend %s answered %s: %s", b.Name, response.Status, line)
	}
	return line, err
}

func (b *Backend) urlOf(address, path string, params url.Values) string {
	u := url.URL{Scheme: "http", Host: address, Path: path, RawQuery: params.Encode()}
	if b.TLS != nil {
		u.Scheme = "https"
	}
	return u.String()
}

func (b *Backend) roundTrip(request *http.Request) (*http.Response, error) {
	return (&http.Transport{TLSClientConfig: b.tls(), DisableKeepAlives: true}).RoundTrip(request)
}
