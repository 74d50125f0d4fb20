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
	target := url.URL{Scheme: "http", Host: address, RawQuery: params.Encode()}
	if b.tls != nil {
		target.Scheme = "https"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), strings.NewReader(sql))
	if err != nil {
		return "", err
	}
	request.SetBasicAuth(account.Username, account.Password)
	response, err := (&http.Transport{TLSClientConfig: b.tls, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", b.unreachable(err.Error())
	}
	defer response.Body.Close()
	output, err := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	line, _, _ := strings.Cut(string(output), "\n")
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("backend %s answered %s: %s", b.Name, response.Status, line)
	}
	return line, err
}
